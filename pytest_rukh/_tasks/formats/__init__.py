"""Reading files of cases, in each format."""
