"""A language model's free-text answers, matched to the classes by a fixed rule and never by a guess."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from evalkit.errors import Advice, counted
from evalkit.reading.columns import classes, labels
from evalkit.reading.columns.roles import Roles
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table
from evalkit.runs import arrow

_QUOTES = "\"'`‘’“”„«»「」『』"
_FULL_STOP = re.compile(r"[.!?。]$")
_SEVERAL = 2  # respellings, from which predictions are taken for free text


@dataclass(frozen=True)
class Answers:
    text: pa.ChunkedArray  # as the model gave them
    notes: list[str]


def normalised(answer: str) -> str:
    """An answer without its case, the spaces and quotes around it, and a final ".", "!", "?" or "。".

    >>> normalised(' "Positive." '), normalised("C#")
    ('positive', 'c#')
    """
    return labels.spelling(_unwrapped(_FULL_STOP.sub("", _unwrapped(answer)))).casefold()


def _unwrapped(text: str) -> str:
    return text.strip().strip(_QUOTES).strip()


def match_answers(answers: Sequence[str], known: Sequence[str]) -> list[str | None]:
    """Each answer's class: the one spelt exactly so, or else the only one that it equals once normalised.

    >>> match_answers(["us", "Us", "uk.", "the UK"], ["US", "us", "UK"])
    ['us', None, 'UK', None]
    """
    keys = [normalised(name) for name in known]
    uses = Counter(keys)
    alike = {key: name for key, name in zip(keys, known, strict=True) if key and uses[key] == 1}
    exact = set(known)
    spelled = map(labels.spelling, answers)
    return [name if name in exact else alike.get(normalised(name)) for name in spelled]


def read_answers(
    table: Table, roles: Roles, options: ReadOptions, declared: list[str] | None
) -> Answers | None:
    """If the predictions are free text, put each one's class, or a blank, in their place in the table."""
    name = roles.predicted
    if name is None or options.free_text is False or options.task == "regression":
        return None
    is_declared = bool(options.free_text) or table.has_answers
    if not is_declared and (
        roles.scores or not table.holds_text(name) or table.holds_fractions(roles.target)
    ):
        return None
    column = table.column(name)
    if pa.types.is_nested(column.type):
        return None
    distinct, codes = arrow.encode(column)
    answers = [labels.spelling(value) for value in distinct.to_pylist()]
    matches = _matches(answers, labels.read_labels(table, roles.target).names, _listed(roles, declared))
    respelt = sum(match not in (None, answer) for answer, match in zip(answers, matches, strict=True))
    if not is_declared and respelt < _SEVERAL:
        return None
    if any(answers) and not any(matches):  # the wrong column, which the reading of labels will say
        return None
    table.columns[name] = arrow.chunked(arrow.take(arrow.from_strings(matches), codes))
    notes = [] if is_declared else [_note(name, respelt)]
    return Answers(column if arrow.is_text(column.type) else _as_text(answers, codes), notes)


def _listed(roles: Roles, declared: list[str] | None) -> list[str]:
    scored = roles.scores.classes if roles.scores else None
    return list(declared or roles.legend.values() or scored or ())


def _matches(answers: list[str], true: list[str], listed: list[str]) -> list[str | None]:
    """Against the listed classes, unless more of the answers are spelt as the true labels are."""
    if listed and classes.are_numbers(true):
        true = list(dict.fromkeys([*true, *map(str, range(len(listed)))]))
    readings = [match_answers(answers, known) for known in (listed, true) if known]
    return min(readings, key=lambda matches: matches.count(None), default=[None] * len(answers))


def _as_text(answers: list[str], codes: np.ndarray) -> pa.ChunkedArray:
    return arrow.chunked(arrow.take(arrow.from_strings(answers), codes))


def _note(column: str, respelt: int) -> str:
    return (
        f"{column} is read as free-text answers, since it has {counted(respelt, 'other spelling')} of the "
        f"classes. An answer that names no class is wrong. To keep each spelling apart, use "
        f"{Advice(free_text=False)}."
    )
