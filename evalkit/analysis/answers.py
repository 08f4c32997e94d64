"""What a language model said where it named no class, and which spellings were read as one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Finding, RowSet, Section, not_in_json
from evalkit.analysis.context import Context
from evalkit.analysis.example_table import shortened
from evalkit.analysis.gallery import EVIDENCE
from evalkit.analysis.privacy import public
from evalkit.analysis.results import Results
from evalkit.errors import counted
from evalkit.formatting import percent
from evalkit.runs import arrow

MOST_LISTED = 20  # of each kind
LONGEST = 300  # characters of an answer
MOST_HELD = 5000  # rows whose own words the page has


@dataclass(frozen=True)
class Spelling:
    text: str  # empty for a blank
    read_as: int | None  # None for no answer
    n: int
    rows: np.ndarray = not_in_json()


@dataclass(frozen=True)
class Answers:
    """Both lists have the commonest first. They quote the model, so they are empty without raw text."""

    unanswered: tuple[Spelling, ...]
    merged: tuple[Spelling, ...]
    unanswered_rows: np.ndarray
    merged_rows: int
    by_row: dict[int, str]  # what was said on the rows that differ from their class's name


def _run(context: Context) -> Answers | None:
    column, rows = context.run.rows.answers, context.rows
    if column is None:
        return None
    distinct, codes = arrow.encode(column)
    texts = [*(text.strip() for text in distinct.to_pylist()), ""]  # a null has the code -1
    places: dict[str, int] = {}
    codes = np.array([places.setdefault(text, len(places)) for text in texts])[codes]
    texts, sizes = list(places), np.bincount(codes, minlength=len(places))
    classes = np.zeros(len(texts), int)
    classes[codes] = rows.predicted
    is_unanswered = classes == rows.no_answer
    is_exact = np.array(
        [text in (rows.classes[k], str(k)) for text, k in zip(texts, classes.tolist(), strict=True)]
    )
    is_merged = ~is_exact & ~is_unanswered
    may_quote = context.settings.images

    def commonest(is_wanted: np.ndarray) -> tuple[Spelling, ...]:
        order = np.argsort(-sizes * is_wanted, kind="stable")[
            : min(MOST_LISTED, np.count_nonzero(sizes * is_wanted))
        ]
        return tuple(
            Spelling(
                _quoted(texts[i]),
                None if is_unanswered[i] else int(classes[i]),
                int(sizes[i]),
                np.flatnonzero(codes == i),
            )
            for i in (order.tolist() if may_quote else ())
        )

    unanswered = np.flatnonzero(is_unanswered[codes])
    held = np.append(unanswered, np.flatnonzero(is_merged[codes]))[: MOST_HELD if may_quote else 0]
    by_row = {row: _quoted(texts[codes[row]]) for row in held.tolist()}
    return Answers(
        commonest(is_unanswered), commonest(is_merged), unanswered, int(sizes[is_merged].sum()), by_row
    )


def _quoted(text: str) -> str:
    return public(shortened(text, LONGEST))


def _findings(answers: Answers, context: Context) -> Iterator[Finding]:
    metrics, rows = context.results.metrics, answers.unanswered_rows
    if len(rows) and len(rows) >= 0.1 * np.count_nonzero(context.rows.wrong):
        text = (
            f"The model names no class on {counted(len(rows), 'row')} ({percent(metrics['no_answer_rate'].value)}), "
            f"which count as wrong. On the others its accuracy is {percent(metrics['answered_accuracy'].value)}."
        )
        yield Finding(
            "no-answer", text, "answers", priority=25, rows=rows, examples=tuple(rows[:EVIDENCE].tolist())
        )


def _row_sets(answers: Answers, _: Context) -> Iterator[RowSet]:
    for i, one in enumerate(answers.unanswered + answers.merged):
        title = f"Answered “{shortened(one.text, 40)}”" if one.text else "Left blank"
        yield RowSet(f"answer-{i}", title, one.rows[:EVIDENCE].tolist(), one.n, one.rows, kind="Answer")


def _table(answers: Answers, results: Results) -> Columns:
    listed = answers.unanswered + answers.merged
    return {
        "answer": [one.text for one in listed],
        "read_as": [None if one.read_as is None else results.classes[one.read_as] for one in listed],
        "n": [one.n for one in listed],
    }


def _to_json(answers: Answers | None, _: Results) -> dict[str, Any]:
    if answers is None:
        return {}
    return {"answers": {"unanswered": len(answers.unanswered_rows), "respelt": answers.merged_rows}}


ANSWERS = Analysis(
    "answers",
    _run,
    section=Section("answers", "Answers"),
    findings=_findings,
    row_sets=_row_sets,
    details=lambda answers, _: {"answer": answers.by_row},
    to_json=_to_json,
    tables={"answers": _table},
)
