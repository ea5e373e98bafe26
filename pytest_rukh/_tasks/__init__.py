"""What text and code tasks share: their rows, their cost, and changes of protocol."""
