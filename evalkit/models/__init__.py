"""From a live model to a run. This is the only part of evalkit that needs torch, and no report needs it."""
