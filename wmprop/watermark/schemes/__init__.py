"""Watermark schemes, one to a file."""
