"""Comparing an answer with the expected one."""
