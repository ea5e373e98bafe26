"""Rukh's and Karvonen's decoder networks."""
