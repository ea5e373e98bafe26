"""Several workers, on this machine or on others."""
