"""The tasks of lm-evaluation-harness, with its own prompts, examples, filters and metrics."""
