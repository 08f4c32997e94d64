"""fastText's files: each line starts with labels, each with its probability, or followed by the text."""

import re

from evalkit.reading.tables import named_scores, values
from evalkit.reading.tables.table import Table

PREFIX = "__label__"
_LABELS_AND_TEXT = re.compile(rf"((?:{PREFIX}\S+\s*)*)(.*)", re.DOTALL)


def read_fasttext(text: str) -> Table:
    """The output of `predict` or `predict-prob`, or a labelled data file. A blank line has no label."""
    lines = [line.strip() for line in re.split(r"\r\n?|\n", text.rstrip())]
    rows = [line.split() for line in lines]
    if all(map(_has_probabilities, rows)):
        # fastText adds 0.00001 to each probability.
        scores = [
            {label: min(float(p), 1.0) for label, p in zip(row[::2], row[1::2], strict=True)} for row in rows
        ]
        return Table(dict(named_scores.as_columns(scores)), len(rows))
    parts = [match.groups() for match in map(_LABELS_AND_TEXT.fullmatch, lines) if match]
    columns = {"label": [labels.strip() or None for labels, _ in parts]}
    if any(rest for _, rest in parts):
        columns["text"] = [rest for _, rest in parts]
    return values.from_mapping(columns)


def _has_probabilities(words: list[str]) -> bool:
    return (
        len(words) % 2 == 0
        and all(word.startswith(PREFIX) for word in words[::2])
        and all(re.fullmatch(r"[01](\.\d+)?|\d(\.\d+)?e-\d+", word) for word in words[1::2])
    )
