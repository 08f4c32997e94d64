"""`Run` in, `Results` out: everything that evalkit has to say about a model."""
