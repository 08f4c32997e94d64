"""Which columns hold a multi-label model's decisions and scores."""

from collections.abc import Collection
from typing import NamedTuple

from evalkit.errors import Advice, InputError
from evalkit.reading import headers
from evalkit.reading.columns import rivals
from evalkit.reading.columns.families import named_columns, scores_advice
from evalkit.reading.columns.labels import folded
from evalkit.reading.columns.roles import candidates
from evalkit.reading.headers import Rank
from evalkit.reading.multilabel import flags, scores, wide
from evalkit.reading.multilabel.flags import LabelColumns
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables import named_scores
from evalkit.reading.tables.table import Table


class OutputColumns(NamedTuple):
    predicted: list[str]
    scores: list[str]
    spare: list[str]  # that repeat these, such as the logits beside probabilities


def find_outputs(
    table: Table, used: Collection[str], truth: LabelColumns, options: ReadOptions
) -> OutputColumns:
    """Each of the decisions and the scores is one column, a column a label, or missing. One must be there."""
    given = {
        role: named_columns(table, str(wanted), f"--{role}")
        for role, wanted in (("predicted", options.predicted), ("scores", options.scores))
        if wanted is not None
    }
    taken = {*used, *table.brought, *given.get("predicted", ()), *given.get("scores", ())}
    free = [name for name in table.names if name not in taken]
    offered = _wide(table, free, truth)
    in_groups = {name for _, columns in offered for name in columns}
    offered += _single(table, [name for name in free if name not in in_groups], bool(offered or given))
    if not offered and not given:
        offered = _unnamed(table, free, truth)
    found: dict[str, list[list[str]]] = {"predicted": [], "scores": []}
    for role, columns in list(given.items()) + offered:
        own = "scores" if role == "scores" or _holds_scores(table, columns) else "predicted"
        is_asked = any(columns is named for named in given.values())
        if is_asked or not any(first in given.values() for first in found[own][:1]):
            found[own].append(columns)
    if not any(found.values()):
        raise InputError(
            "no columns look like the predictions. Name them with --predicted, or the scores with --scores: "
            f"one column, a,b,c, or a pattern such as 'p_*'. {table.listed()}"
        )
    spare = [name for _, columns in offered for name in columns]
    return OutputColumns(
        _only(table, found["predicted"], "predicted"), _only(table, found["scores"], "scores"), spare
    )


def _only(table: Table, choices: list[list[str]], role: str) -> list[str]:
    best = [columns for columns in choices if not headers.says(columns[0], "LOGIT")] or choices
    if len(best) > 1:
        advice = [Advice(**{role: scores_advice(table, columns).options["scores"]}) for columns in best[:5]]
        starts = [columns[0] + ", ..." * (len(columns) > 1) for columns in best]
        raise rivals.ambiguity_error(starts, "the scores" if role == "scores" else "the predictions", advice)
    return best[0] if best else []


def _holds_scores(table: Table, columns: list[str]) -> bool:
    if len(columns) > 1:
        return any(map(table.holds_fractions, columns))
    (name,) = columns
    if named_scores.names_its_scores(table, name):
        return True
    return table.axes(name) > 1 and not table.holds_integer_lists(name) and not flags.holds_flags(table, name)


def _wide(table: Table, free: list[str], truth: LabelColumns) -> list[tuple[str, list[str]]]:
    """Groups of a column a label. The labels' bare names count only where no other group does."""
    keys = set(map(folded, truth.names or ()))
    is_numbered = all(key.isdigit() for key in keys)  # so that its labels may be positions
    found = []
    for group in wide.column_groups(free):
        columns = list(group.among(keys))
        if group.role == "target" or len(group.columns) < 2:
            continue
        if group.role and (is_numbered or not truth.is_complete):
            others = [
                name
                for name in group.columns
                if name in columns or not headers.is_summary(group.columns[name])
            ]
            is_match = 2 * len(columns) > min(len(keys), len(others)) or is_numbered
            columns = [name for name in others if name in columns or table.may_hold_numbers(name)] * is_match
        elif 2 * len(columns) <= len(keys):
            columns = []
        elif not truth.is_complete:  # a label that is never true has a column too
            columns = [name for name in group.columns if name in columns or _is_stray_score(table, name)]
        if len(columns) > 1:
            found.append((group.role, columns))
    affixed = [(role, columns) for role, columns in found if role]
    return [one for one in affixed or found if not any(set(one[1]) < set(other[1]) for other in affixed)]


def _is_stray_score(table: Table, name: str) -> bool:
    return headers.rank(name) is Rank.NONE and table.holds_probabilities(name)


def _single(table: Table, free: list[str], has_others: bool) -> list[tuple[str, list[str]]]:
    """Columns that hold all of a row's decisions or scores, by their names."""
    predicted = [
        name
        for name in candidates(table, "predicted")
        if name in free
        and not table.holds_fractions(name)
        and not (has_others and headers.rank(name) is Rank.VAGUE)
    ]
    scored = [
        name for name in candidates(table, "scores") if name in free and scores.holds_scores(table, name)
    ]
    return [("predicted", [name]) for name in rivals.best_claims(predicted)] + [
        ("scores", [name]) for name in rivals.distinct_scores(scored)
    ]


def _unnamed(table: Table, free: list[str], truth: LabelColumns) -> list[tuple[str, list[str]]]:
    """Beside a file of labels: the truth's namesake, the only column, or a column of numbers for each label."""
    if truth.columns[0] in table.names and truth.columns[0] not in free:
        return []
    plain = [name for name in free if headers.claim(name).role in ("", "target")]
    namesakes = [name for name in plain if name in truth.columns or headers.claim(name).role == "target"]
    numbers = list(filter(table.holds_numbers, plain))
    if len(namesakes or plain) == 1:
        return [("", namesakes or plain)]
    return [("", numbers)] if truth.is_complete and len(numbers) == truth.present.width else []
