"""Tasks of questions and tool calls."""
