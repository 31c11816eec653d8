"""Watermarks as other programs key and configure them."""
