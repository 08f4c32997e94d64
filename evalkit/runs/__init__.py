"""Disk to `Run` and back: the writer, the readers, column roles and pictures."""
