"""How many rows each split and class has."""

from dataclasses import dataclass

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Section, no_keys
from evalkit.analysis.context import Context
from evalkit.analysis.results import Results
from evalkit.runs.run import Reference, Rows


@dataclass(frozen=True)
class Balance:
    split: str | None
    n: int
    counts: tuple[int, ...]  # one a class


def _run(context: Context) -> tuple[Balance, ...]:
    run = context.run
    splits: list[Rows | Reference] = [run.rows, *run.others, *run.references]
    if not run.classes:
        return tuple(Balance(split.split, len(split.target), ()) for split in splits) if splits[1:] else ()
    return tuple(
        Balance(split.split, len(split.target), _counts(split, len(run.classes))) for split in splits
    )


def _counts(split: Rows | Reference, k: int) -> tuple[int, ...]:
    labels = split.target if split.label_sets is None else split.label_sets.true.labels
    return tuple(np.bincount(labels, minlength=k).tolist())


def _table(splits: tuple[Balance, ...], results: Results) -> Columns:
    sizes = {split.split or "rows": split.counts or (split.n,) for split in splits}
    return {"class": results.classes or ("all",), **sizes}


BALANCE = Analysis(
    "balance", _run, section=Section("data", "Data"), to_json=no_keys, tables={"data": _table}, empty=()
)
