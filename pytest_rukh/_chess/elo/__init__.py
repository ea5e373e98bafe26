"""The two ladders, and the scale of their ratings."""
