"""The pytest side: collection, gates and the report's assembly."""
