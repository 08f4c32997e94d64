"""What people call their splits."""

import re

from evalkit.runs.run import TRAINING_SPLITS, VALIDATION_SPLITS

PREFERRED = ("test", *VALIDATION_SPLITS, "testing")  # the first that a run has is reported


def is_split_name(name: object) -> bool:
    return str(name).strip().lower() in (*PREFERRED, *TRAINING_SPLITS, "eval", "holdout")


def mentions_split(name: object) -> bool:
    """Whether a name is that of a split, or of a variant such as test_ood or val2."""
    return any(map(is_split_name, re.findall("[a-z]+", str(name).lower())))
