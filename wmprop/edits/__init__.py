"""Edits, one to a file."""
