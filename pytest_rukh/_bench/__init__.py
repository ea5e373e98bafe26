"""The suite's models and data, opened on demand, for chess and text alike."""
