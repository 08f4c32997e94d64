"""Compare runs on the same rows, and gate a release."""
