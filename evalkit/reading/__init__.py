"""Files, tables and arrays to a `Run`."""
