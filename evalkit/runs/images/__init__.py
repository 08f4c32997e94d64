"""A run's pictures: where they are kept, and how they are decoded, encoded and fingerprinted."""
