"""`Run` and the stored format: what reading and writing share."""
