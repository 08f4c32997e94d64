"""Small runs in memory, for the tests of compare, check and the card."""

import numpy as np
import pyarrow as pa

from evalkit.pipeline import analyse
from evalkit.runs.blocks import Matrix
from evalkit.runs.run import Rows, Run


def run_of(
    target, predicted=None, *, classes="abc", ids=None, logits=None, split="test", rows=None, **fields
):
    """A classification of class positions, or with `classes=()` a regression. `rows` holds more fields."""
    kind = np.int32 if classes else float
    rows = Rows(
        split,
        np.asarray(target, kind),
        None if predicted is None else np.asarray(predicted, kind),
        scores=None if logits is None else Matrix.of(np.asarray(logits)),
        ids=None if ids is None else pa.chunked_array([pa.array(ids)]),
        **rows or {},
    )
    fields = {"name": "model", "score_kind": None if logits is None else "logits"} | fields
    return Run(
        task="classification" if classes else "regression", classes=tuple(classes), rows=rows, **fields
    )


def changed(fixed, broken, *, right=100, wrong=20, name="new", classes="ab", **fields):
    """A base and a new run. The rows of the first class change as given, and the second is perfect."""
    sizes = [fixed, broken, right, wrong, 50]
    target, base, new = (
        np.repeat(kind, sizes) for kind in ([0, 0, 0, 0, 1], [1, 0, 0, 1, 1], [0, 1, 0, 1, 1])
    )
    order = np.random.default_rng(0).permutation(len(target))
    target, base, new = target[order], base[order], new[order]
    return run_of(target, base, classes=classes, name="base"), run_of(
        target, new, classes=classes, name=name, **fields
    )


def noisy_logits(n, k, skills, seed=0):
    """The target, and an (n, k) array of logits for each skill. The models share part of their noise."""
    rng = np.random.default_rng(seed)
    target, common = rng.integers(k, size=n), rng.normal(size=(n, k))
    return target, *(common + rng.normal(size=(n, k)) / 2 + skill * np.eye(k)[target] for skill in skills)


def analysed(run):
    results, _ = analyse(run)
    return results
