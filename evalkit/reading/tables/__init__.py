"""From a file or from values in memory to named columns, whatever the format."""
