"""`RunWriter`, and the steps from a logged batch to a Parquet part."""
