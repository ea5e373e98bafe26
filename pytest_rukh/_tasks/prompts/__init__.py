"""Writing what a model is asked."""
