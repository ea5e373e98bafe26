"""The suite's running text, `data.text`, and what is measured on it."""
