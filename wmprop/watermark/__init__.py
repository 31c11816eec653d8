"""Watermarks: their schemes, their keyings and secrets, and scoring."""
