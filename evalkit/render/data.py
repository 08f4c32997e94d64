"""metrics.json and errors.csv."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.analysis.results import Results
from evalkit.errors import InputError
from evalkit.metrics.intervals import Estimate
from evalkit.metrics.scores import floats
from evalkit.runs import arrow
from evalkit.runs.ledger import Ledger
from evalkit.runs.spreadsheet import escape

FORMAT_VERSION = 1
LINES = 1 << 17
FOR_THE_PAGE = {
    "examples",
    "shareable",
    "shared_examples",
    "conflict_examples",
    "density",
    "extent",
    "grid",
    "labels",
}


def plain(value: Any) -> Any:
    """Dataclasses, tuples and NumPy scalars as strict JSON data: what is undefined becomes None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Estimate):
        return {"value": plain(value.value), "low": plain(value.low), "high": plain(value.high)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if is_dataclass(value):
        names = (field.name for field in fields(value) if field.name not in FOR_THE_PAGE)
        return {name: plain(getattr(value, name)) for name in names}
    return plain(value.item()) if isinstance(value, np.generic) else value


def ledger_dict(ledger: Ledger) -> dict[str, Any]:
    """The value of the key `rows`."""
    return {"read": ledger.read, "scored": ledger.scored, "set_aside": plain(ledger.set_aside)}


def metrics_dict(results: Results) -> dict[str, Any]:
    """The contents of metrics.json. docs/metrics-json.md describes each key."""
    data = {
        "format_version": FORMAT_VERSION,
        "name": results.name,
        "task": results.task,
        "split": results.split,
        "n": results.n,
        "rows": ledger_dict(results.ledger),
        "complete": results.complete,
        "on_training_rows": results.on_training_rows,
        "metrics": plain(results.metrics),
        "baseline": plain(results.baseline),
        "findings": [{"code": finding.code, "text": finding.text} for finding in results.findings],
        "slices": _slices(results),
    }
    if results.task == "classification":
        data |= _classification(results)
    optional = ("score_kind", "calibration", "coverage", "regression", "breakdowns", "leaks", "corrections")
    data |= {name: plain(getattr(results, name)) for name in optional if getattr(results, name)}
    if search := results.slices:
        data["slice_search"] = {
            key: plain(getattr(search, key)) for key in ("tried", "columns", "derived", "left_out")
        }
    sampled = {"label_suspects": results.suspects, "slices": results.slices}
    data["samples"] = {name: found.sample for name, found in sampled.items() if found and found.sample}
    return data | {"roles": results.roles, "notes": list(results.notes), "skipped": plain(results.skipped)}


def _classification(results: Results) -> dict[str, Any]:
    names, cells = results.classes, results.cells
    assert cells is not None
    data = {
        "classes": list(names),
        "per_class": [
            {"name": row.name, "support": row.support, **plain(row.metrics)} for row in results.per_class
        ],
        "cells": np.stack([cells.true, cells.predicted, cells.count], axis=1).tolist(),
        "confused_pairs": [
            {
                "true": names[pair.true],
                "predicted": names[pair.predicted],
                "count": pair.count,
                "rate": pair.rate,
            }
            for pair in results.pairs
        ],
        "label_suspects": [],
    }
    if found := results.suspects:
        columns = zip(
            found.ids, found.given.tolist(), found.suggested.tolist(), found.score.tolist(), strict=True
        )
        data["label_suspects"] = [
            {"id": name, "given": names[given], "suggested": names[suggested], "score": score}
            for name, given, suggested, score in columns
        ]
    return data | ({"ranked_classes": results.ranking.defined} if results.ranking else {})


def _slices(results: Results) -> list[dict[str, Any]]:
    error = "mse" if results.task == "regression" else "error_rate"
    return plain(
        [
            {
                "description": part.description,
                "n": part.n,
                error: part.error.value,
                "low": part.error.low,
                "high": part.error.high,
                "elsewhere": part.rest,
                "expected": part.expected,
                "share_of_errors": part.share,
                "p_adjusted": part.p_adjusted,
            }
            for part in (results.slices.found if results.slices else ())
        ]
    )


def json_text(data: Mapping[str, Any]) -> str:
    """Strict JSON with a line for each key and for each item under it: readable, and quick to write."""
    dump = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    lines = []
    for key, value in data.items():
        if isinstance(value, dict) and value:
            text = (
                "{\n    "
                + ",\n    ".join(f"{dump(name)}: {dump(item)}" for name, item in value.items())
                + "\n  }"
            )
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            text = "[\n    " + ",\n    ".join(map(dump, value)) + "\n  ]"
        else:
            text = dump(value)
        lines.append(f"  {dump(key)}: {text}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def errors_csv(results: Results) -> str:
    """Built by Arrow's kernels, a stretch at a time, since there may be millions of lines."""
    mistakes = results.mistakes
    if mistakes is None:
        raise InputError(
            "errors.csv needs the wrong rows, which this depth leaves out. Evaluate without depth=."
        )
    names = _cells(arrow.from_strings(results.classes))
    nothing, comma, newline = arrow.from_strings(["", ",", "\n"])
    text = ["id,true,predicted,confidence\n"]
    for start in range(0, len(mistakes.ids), LINES):
        rows = slice(start, start + LINES)
        labels = (
            arrow.take(names, values[rows]) if results.classes else _numbers(values[rows])
            for values in (mistakes.true, mistakes.predicted)
        )
        confidence = nothing if mistakes.confidence is None else _numbers(mistakes.confidence[rows])
        ending = pc.binary_join_element_wise(confidence, newline, nothing)
        lines = pc.binary_join_element_wise(
            _cells(mistakes.ids[rows].cast(pa.string())), *labels, ending, comma
        )
        text.append("".join(lines.to_pylist()))
    # Excel reads UTF-8 only after a byte-order mark. ASCII needs none, and is the same in every encoding.
    mark = "" if all(part.isascii() for part in text) else "\N{BYTE ORDER MARK}"
    return "".join([mark, *text])


def _numbers(values: np.ndarray) -> pa.Array:
    return arrow.from_numpy(floats(values)).cast(pa.string())


def _cells(texts: arrow.Column) -> arrow.Column:
    """Never a formula, and in quotes where CSV needs them."""
    doubled = pc.replace_substring(escape(texts), '"', '""')
    return pc.replace_substring_regex(doubled, '(?s)^(.*[",\r\n].*)$', r'"\1"')
