"""What people call their splits."""

from evalkit.runs.run import TRAINING_SPLITS, VALIDATION_SPLITS

PREFERRED = ("test", *VALIDATION_SPLITS, "testing")  # the first that a run has is reported


def is_split_name(name: object) -> bool:
    return str(name).strip().lower() in (*PREFERRED, *TRAINING_SPLITS, "eval", "holdout")
