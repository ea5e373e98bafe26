"""Ratings from the results of games."""
