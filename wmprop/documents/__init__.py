"""Real documents: from a file to its passages and the report."""
