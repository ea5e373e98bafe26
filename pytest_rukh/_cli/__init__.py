"""The ``pytest-rukh`` command, one module for each subcommand."""
