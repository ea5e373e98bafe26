"""Playing games between two players."""
