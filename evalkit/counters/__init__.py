"""What `MetricLogger` keeps, with one counter for each task."""
