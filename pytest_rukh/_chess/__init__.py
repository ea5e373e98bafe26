"""The chess metrics, as jobs for the store."""
