"""Finding a model's answer in its reply."""
