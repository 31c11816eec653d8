"""Plans which stages must run, runs them, and stores their results."""
