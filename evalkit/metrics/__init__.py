"""Arrays in, numbers out. Nothing here knows about files or pages."""
