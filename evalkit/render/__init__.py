"""`Results` in; a page, a model card, JSON or terminal text out. Nothing here computes a statistic."""
