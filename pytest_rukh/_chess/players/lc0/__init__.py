"""lc0's networks as players."""
