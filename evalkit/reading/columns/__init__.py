"""What a table's columns mean: roles, labels, classes, scores, ids and splits."""
