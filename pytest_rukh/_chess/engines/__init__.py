"""Stockfish and other UCI engines."""
