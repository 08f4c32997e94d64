"""metrics.json and errors.csv."""

import json
import math
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.analysis.base import json_fields
from evalkit.analysis.leaks.finder import duplicates_table
from evalkit.analysis.results import Results
from evalkit.errors import InputError
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.scores import floats
from evalkit.runs import arrow
from evalkit.runs.ledger import Ledger
from evalkit.runs.spreadsheet import escape
from evalkit.tasks import TASKS

FORMAT_VERSION = 1
LINES = 1 << 17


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
        return {name: plain(getattr(value, name)) for name in json_fields(value)}
    if isinstance(value, np.ndarray):  # of counts
        return value.tolist()
    return plain(value.item()) if isinstance(value, np.generic) else value


def ledger_dict(ledger: Ledger) -> dict[str, Any]:
    """The value of the key `rows`."""
    return {"read": ledger.read, "scored": ledger.scored, "set_aside": plain(ledger.set_aside)}


def metrics_dict(results: Results) -> dict[str, Any]:
    """The contents of metrics.json. docs/metrics-json.md describes each key."""
    data: dict[str, Any] = {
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
    }
    samples: dict[str, Any] = {}  # several analyses add to this key
    for analysis in TASKS[results.task].analyses:
        result = results.analyses[analysis.key]
        if analysis.to_json:
            data |= plain(analysis.to_json(result, results))
        elif result:
            data[analysis.key] = plain(result)
        samples |= data.pop("samples", {})
    data |= {key: plain(value) for key in ("score_kind", "corrections") if (value := getattr(results, key))}
    return data | {
        "samples": samples,
        "roles": results.roles,
        "notes": list(results.notes),
        "skipped": plain(results.skipped),
    }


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
    slices = [(part.description, part.rows) for part in results.slices.found] if results.slices else []
    findings = [(finding.code, finding.rows) for finding in results.findings if finding.rows is not None]
    memberships = [_membership(sets, mistakes.rows, results.n) for sets in (slices, findings)]
    text = ["id,true,predicted,confidence,slices,findings\n"]
    for start in range(0, len(mistakes.ids), LINES):
        rows = slice(start, start + LINES)
        if sets := mistakes.label_sets:
            texts = (sets.side(side)[rows].texts(results.classes) for side in ("true", "predicted"))
            labels = [_cells(arrow.from_strings(own)) for own in texts]
        else:
            labels = [
                arrow.take(names, values[rows]) if results.classes else _numbers(values[rows])
                for values in (mistakes.true, mistakes.predicted)
            ]
        confidence = nothing if mistakes.confidence is None else _numbers(mistakes.confidence[rows])
        slice_names, codes = (arrow.take(texts, positions[rows]) for texts, positions in memberships)
        ending = pc.binary_join_element_wise(codes, newline, nothing)
        lines = pc.binary_join_element_wise(
            _cells(mistakes.ids[rows].cast(pa.string())), *labels, confidence, slice_names, ending, comma
        )
        text.append("".join(lines.to_pylist()))
    return _for_excel(text)


def duplicates_csv(results: Results) -> dict[str, str]:
    """duplicates.csv by its name, for a run that has any."""
    if not (results.leaks and results.leaks.pairs):
        return {}
    columns = duplicates_table(results.leaks)
    return {"duplicates.csv": csv_text({name: arrow.from_strings(cells) for name, cells in columns.items()})}


def csv_text(columns: Mapping[str, arrow.Column]) -> str:
    """Columns of text or numbers as a CSV in which text stays text. A null is an empty cell."""
    nothing, comma = arrow.from_strings(["", ","])
    cells = [pc.coalesce(_cells(column.cast(pa.string())), nothing) for column in columns.values()]
    lines = pc.binary_join_element_wise(*cells, comma).to_pylist()
    return _for_excel(["\n".join([",".join(columns), *lines, ""])])


def _for_excel(parts: list[str]) -> str:
    """Excel reads UTF-8 only after a byte-order mark. ASCII needs none, and is the same in every encoding."""
    mark = "" if all(part.isascii() for part in parts) else "\N{BYTE ORDER MARK}"
    return "".join([mark, *parts])


def _membership(
    sets: list[tuple[str, np.ndarray]], rows: np.ndarray, n: int
) -> tuple[arrow.Column, np.ndarray]:
    """The named `sets` that each of `rows` is in: a cell for each combination, and each row's position among them."""
    bits = np.zeros(n, np.min_scalar_type(2 ** len(sets)))
    for i, (_, members) in enumerate(sets):
        bits[members] |= 1 << i
    combinations, positions = np.unique(bits[rows], return_inverse=True)
    names = [[name for i, (name, _) in enumerate(sets) if one >> i & 1] for one in combinations.tolist()]
    return _cells(arrow.from_strings(["; ".join(dict.fromkeys(own)) for own in names])), positions


def _numbers(values: np.ndarray) -> pa.Array:
    return arrow.from_numpy(floats(values)).cast(pa.string())


def _cells(texts: arrow.Column) -> arrow.Column:
    """Never a formula, and in quotes where CSV needs them."""
    doubled = pc.replace_substring(escape(texts), '"', '""')
    return pc.replace_substring_regex(doubled, '(?s)^(.*[",\r\n].*)$', r'"\1"')
