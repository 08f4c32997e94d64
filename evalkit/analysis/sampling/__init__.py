"""How a run's rows were drawn: their weights, groups and folds."""
