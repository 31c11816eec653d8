"""Estimators, one to a file."""
