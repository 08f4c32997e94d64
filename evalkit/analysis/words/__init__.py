"""Words and pairs of words that go with errors."""
