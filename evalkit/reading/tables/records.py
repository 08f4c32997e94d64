"""JSON and JSON Lines, in the shapes that people and pandas write."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.json

from evalkit.errors import InputError, listing
from evalkit.reading import headers
from evalkit.reading.split_names import is_split_name
from evalkit.reading.tables import harness, values
from evalkit.reading.tables.table import Table
from evalkit.runs import arrow


def parse_json(text: str | bytes, line: int = 0) -> Any:
    """One JSON value that starts below `line` lines of its file."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {line + error.lineno}, column {error.colno} is not valid JSON ({error.msg}). Is the file "
            "cut short? JSON has no comments, code fences or commas after the last item."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError("its JSON is nested too deeply, or holds a number that is too long.") from error


def read_json(data: bytes, named: Sequence[str], by_line: bool) -> Table:
    """The table in UTF-8 JSON: one value, or one a line. With `by_line`, a lone line is one row."""
    data = data.rstrip()
    if not data:
        raise InputError("it is empty. Save the predictions again.")
    first = _first_line(data + b"\n" if by_line and data.endswith(b"}") else data)
    if first is None:
        return _from_value(parse_json(data), named)
    table = None if harness.is_sample(first) else _read_lines_quickly(data)
    if table is None:
        records = [parse_json(line, i) for i, line in enumerate(data.splitlines()) if line.strip()]
        table = _from_value(records, named)
    return table


def _first_line(data: bytes) -> Any:
    """The value on the first line, if that is a whole one and more lines follow."""
    first, newline, _ = data[: 1 << 24].lstrip().replace(b"\r", b"\n").partition(b"\n")
    try:
        return json.loads(first) if newline else None
    except ValueError, RecursionError:
        return None


def _read_lines_quickly(data: bytes) -> Table | None:
    """By Arrow's reader, unless types are mixed, lists hold no numbers, or a date or long id would change."""
    if not data.lstrip().startswith(b"{"):
        return None
    try:
        table = pyarrow.json.read_json(pa.BufferReader(data))
    except pa.ArrowException:
        return None
    while any(pa.types.is_struct(kind) and not _is_picture(kind.names) for kind in table.schema.types):
        table = table.flatten()
    for column in table.columns:
        is_huge = pa.types.is_floating(column.type) and (abs(arrow.to_numpy(column)) >= 2**53).any()
        inner = column.type.value_type if arrow.is_list(column.type) else pa.null()
        if is_huge or arrow.is_text(inner) or pa.types.is_struct(inner) or pa.types.is_temporal(column.type):
            return None
    return values.from_arrow(table)


def _is_picture(keys: Sequence[str]) -> bool:
    return set(keys) == {"bytes", "path"}


def _from_value(value: Any, named: Sequence[str]) -> Table:
    if isinstance(value, list):
        return _from_list(value, named)
    if not isinstance(value, dict):
        raise InputError("it holds one value; expected a list of records, or a list for each column.")
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # pandas' "split"
        rows = [row if isinstance(row, list) else [] for row in value["data"]]
        return _from_list([dict(zip(map(str, value["columns"]), row, strict=False)) for row in rows], named)
    lists = {key: item for key, item in value.items() if isinstance(item, list) and item}
    nested = {key: item for key, item in value.items() if isinstance(item, dict) and item}
    if records := {key: item for key, item in lists.items() if isinstance(item[0], dict)}:
        table = _from_list(_chosen(records), named)
        table.classes = values.from_mapping({key: lists[key] for key in lists if key == "classes"}).classes
        return table
    if any(headers.claim(key).role in ("target", "predicted", "scores") or key in named for key in lists):
        return values.from_mapping(lists, named)
    if nested and len(nested) == len(value):
        return _from_nested(nested, named)
    holders = [item for item in nested.values() if any(isinstance(x, list) for x in item.values())]
    if len(holders) == 1 and not lists:
        return _from_value(holders[0], named)
    if not nested and (not lists or (len(lists) == len(value) > 2 and _are_scores(lists))):
        return values.from_mapping({"id": list(value), "value": list(value.values())})
    return values.from_mapping(lists, named)


def _are_scores(lists: dict[str, list[Any]]) -> bool:
    return all(isinstance(row[0], float) for row in lists.values())


def _chosen(records: dict[str, list[Any]]) -> list[Any]:
    """The rows among several lists of records: those of each split, or the only list with labels."""
    if all(map(is_split_name, records)):
        return [
            {"split": key, **row} for key, rows in records.items() for row in rows if isinstance(row, dict)
        ]
    labelled = [
        key
        for key, rows in records.items()
        if any(headers.claim(name).role in ("target", "predicted") for name in rows[0])
    ]
    if len(keys := labelled or list(records)) > 1:
        raise InputError(f"it has records under {listing(keys)}. Save the one to evaluate as its own file.")
    return records[keys[0]]


def _from_nested(nested: dict[str, dict[str, Any]], named: Sequence[str]) -> Table:
    """Objects in an object: a column by index, a record by id, or a set of columns by split."""
    if all(map(is_split_name, nested)):
        rows = {key: _as_records(item) for key, item in nested.items()}
        return _from_list(_chosen(rows), named)
    first = next(iter(nested.values()))
    if len(nested) == 1 and any(isinstance(item, list | dict) for item in first.values()):
        return _from_value(first, named)
    if any(headers.claim(key).role in ("target", "predicted") or key in named for key in nested):
        index = list(dict.fromkeys(key for column in nested.values() for key in column))
        columns = {name: [column.get(key) for key in index] for name, column in nested.items()}
        return values.from_mapping({"index": index} | columns, named)
    return _from_list([{"id": key} | record for key, record in nested.items()], named)


def _as_records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    lists = {name: column for name, column in columns.items() if isinstance(column, list)}
    if len(set(map(len, lists.values()))) != 1:
        raise InputError(f"expected lists of one length under each split, got {listing(columns)}.")
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _from_list(items: list[Any], named: Sequence[str]) -> Table:
    is_record = [isinstance(item, dict) for item in items]
    if not any(is_record):
        return values.from_mapping({"value": items})
    if not all(is_record):
        raise InputError(f"item {is_record.index(False) + 1} is not a record like the others. Fix it.")
    if harness.is_sample(items[0]) and set(named) <= harness.COLUMNS:
        return harness.read_samples(items)
    items = _with_listed_scores(items)
    if any(isinstance(_lone(value), dict) for item in items for value in item.values()):
        lists = {key for item in items for key, value in item.items() if _is_long_list(value)}
        items = [dict(_flattened(item, lists)) for item in items]
    names = dict.fromkeys(name for item in items for name in item)
    if len(names) * len(items) > 100 * sum(map(len, items)) + 10_000:
        raise InputError("its records have few keys in common. Give every record the same keys.")
    columns = {name.strip(): values.as_column([item.get(name) for item in items]) for name in names}
    return Table(dict(columns), len(items))


def _with_listed_scores(items: list[Any]) -> list[Any]:
    """Scores under a few of very many labels as lists of labels and scores, since a column each would be vast."""
    for key, first in items[0].items():
        if isinstance(first, dict) and headers.claim(key).role in ("scores", "predicted"):
            cells: list[dict[str, Any]] = [
                item[key] if isinstance(item.get(key), dict) else {} for item in items
            ]
            if len(set().union(*cells)) * len(cells) > 10 * sum(map(len, cells)):
                listed = (
                    [{"label": label, "score": score} for label, score in cell.items()] for cell in cells
                )
                items = [item | {key: own} for item, own in zip(items, listed, strict=True)]
    return items


def _lone(value: Any) -> Any:
    """The item in a list of one, as a Hugging Face pipeline returns its answer."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _is_long_list(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 1


def _flattened(record: dict[str, Any], lists: Collection[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A record's values under joined keys. The keys in `lists` hold several items in some row, and stay."""
    for key, value in record.items():
        inner = value if key in lists else _lone(value)
        if isinstance(inner, dict) and not _is_picture(list(inner)):
            yield from _flattened(inner, (), f"{prefix}{key}.")
        else:
            yield prefix + key, value
