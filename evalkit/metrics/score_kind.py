"""Whether a stream of batches holds probabilities or logits: settled once, and then checked."""

import numpy as np

from evalkit.errors import InputError
from evalkit.metrics.scores import SLACK, kind_of

KINDS = ("probs", "logits", "ranking")
USUAL_THRESHOLDS = {"probs": 0.5, "logits": 0.0}
_EVIDENCE = 64  # scores; fewer logits than this may look like probabilities by chance
_LOOKS = {
    "probs": "probabilities",
    "logits": "logits",
    "ranking": "scores from 0 to 1 whose rows do not sum to 1",
}


def settled_kind(scores: np.ndarray, declared: str | None, earlier: str | None, sums_to_1: bool) -> str:
    """The kind of all the scores so far, given another (N, K) batch. Raises `InputError` on a contradiction.

    `earlier` is what the first batch looked like. `sums_to_1` says that a row's probabilities would.
    """
    if declared in ("logits", "ranking"):
        return declared
    kind = declared or earlier
    if kind == "logits" and (scores.size < _EVIDENCE or not _is_in_0_to_1(scores[0])):
        return kind
    seen = kind_of(scores) if sums_to_1 else "probs" if _is_in_0_to_1(scores) else "logits"
    if kind in (None, seen) or (kind, seen) in (("ranking", "probs"), ("logits", "ranking")):
        return kind or seen
    assert kind is not None
    source = f"score_kind is {declared!r}" if declared else f"the first looked like {_LOOKS[kind]}"
    raise InputError(
        f"This batch looks like {_LOOKS[seen]}, but {source}. Log one kind of score throughout, and name it "
        "with score_kind: 'logits', 'probs', or 'ranking' for scores that only put the classes in order."
    )


def _is_in_0_to_1(scores: np.ndarray) -> bool:
    return scores.item(scores.argmin()) >= -SLACK and scores.item(scores.argmax()) <= 1 + SLACK


def rank_keys(scores: np.ndarray) -> np.ndarray:
    """New keys in the order of `scores`, which single precision keeps apart even very near 0 and 1.

    They are log-odds from 0 to 1, and go on in a straight line beyond.
    """
    reach = 750  # past the log-odds of the smallest float64
    scores = scores.astype(np.result_type(scores.dtype, np.float32), copy=False)
    inside = scores.clip(0, 1)
    with np.errstate(divide="ignore", over="ignore"):
        keys = np.log(inside / (1 - inside)).clip(-reach, reach)
        keys += reach * (scores - inside)
    return keys
