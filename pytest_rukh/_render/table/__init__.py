"""A report's result and its tables."""
