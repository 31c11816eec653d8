"""Fingerprints of the code and data that decide a result."""
