"""Tables with several labels a row: which columns hold them, and how they line up."""
