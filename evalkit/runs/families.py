"""Scores saved as one column a class: prob_cat, prob_dog; or cat, dog."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from evalkit.errors import InputError, listing
from evalkit.runs import headers
from evalkit.runs.classes import places_by_name
from evalkit.runs.labels import as_position, labels_of, spelling
from evalkit.runs.options import ReadOptions
from evalkit.runs.table import Table, distinct


class Family(NamedTuple):
    columns: tuple[str, ...]  # one a class, or one column of lists
    classes: tuple[str, ...] | None  # as the headers name them


def named_family(table: Table, wanted: str) -> Family:
    """The columns that --scores names: one, "a,b,c", or a pattern such as "p_*"."""
    if wanted in table.names or not ("," in wanted or "*" in wanted or "?" in wanted):
        return Family((table.find(wanted, "--scores"),), None)
    if "," in wanted:
        columns = list(dict.fromkeys(table.find(name.strip(), "--scores") for name in wanted.split(",")))
    elif not (columns := [name for name in table.names if fnmatchcase(name.lower(), wanted.lower())]):
        raise InputError(f"--scores {wanted} matches no column. {table.listed()}")
    parsed = [headers.per_class(name) for name in columns]
    if all(parsed):
        return _family(columns, [found[1] for found in parsed if found])
    if "," in wanted:
        return _family(columns, columns)
    lead, _, tail = wanted.partition("*")
    cut = slice(len(lead), -len(tail) or None) if "?" not in wanted and "*" not in tail else slice(None)
    return _family(columns, [name[cut] or name for name in columns])


def _family(columns: Sequence[str], classes: Sequence[str]) -> Family:
    names = [spelling(name) or name for name in classes]
    if all(name.isascii() and name.isdigit() for name in names) and len({len(name) for name in names}) == 1:
        numbers = sorted(map(int, names))
        if numbers == list(range(len(names))):  # prob_00, prob_01
            names = [str(int(name)) for name in names]
    return Family(tuple(columns), tuple(distinct(names)))


def find_family(
    table: Table, target: str, used: set[str], options: ReadOptions
) -> tuple[Family | None, list[str]]:
    """The columns of per-class scores, if there are any, and those that hold the same as logits."""
    free = [name for name in table.names if name not in used]
    if len(free) < 2 or options.task == "regression" or table.holds_fractions(target):
        return None, []
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for name in free:
        if found := headers.per_class(name):
            groups[found[0]][name] = found[1]
    known = labels_of(target, table.column(target)).names
    families = [family for kind, group in groups.items() if (family := _prefixed(table, kind, group, known))]
    if not families:
        return _class_named(table, free, known), []
    plain = [family for family in families if not headers.says(family.columns[0], "LOGIT")]
    if len(plain or families) > 1:
        raise InputError(
            f"{listing(family.columns[0] + ', ...' for family in plain or families)} could each be the "
            "scores. Choose with --scores and a pattern, such as 'prob_*'."
        )
    return (plain or families)[0], [name for family in families for name in family.columns]


def _prefixed(table: Table, kind: str, group: dict[str, str], known: list[str]) -> Family | None:
    places = dict(zip(group, places_by_name([spelling(c) for c in group.values()], known), strict=True))
    is_label = {name for name, place in places.items() if place is not None}
    columns = [name for name, c in group.items() if name in is_label or not headers.is_summary(c)]
    columns = [name for name in columns if _could_be_scores(table, name)]
    if len(columns) < 2:
        return None
    family = _family(columns, [group[name] for name in columns])
    if kind != "p" and any(headers.says(kind, word) for word in ("PROB", "LOGIT", "SCORE", "CONF")):
        is_numbered = all(as_position(name) is not None for name in family.classes or ())
        if (
            2 * len(is_label) >= min(len(columns), len(known)) > 0
            or is_numbered
            or headers.says(kind, "LOGIT")
        ):
            return family
    elif not any(map(table.holds_fractions, columns[:20])):
        return None  # pred_1 and pred_2 hold labels
    elif is_label >= set(columns) and (kind == "p" or len(columns) >= len(known) > 2):
        return family
    # prob_lr and prob_svm are two models, unless they behave as one model's probabilities.
    return family if sums_to_one(table, columns) or (len(is_label) >= max(len(known), 2)) else None


def _could_be_scores(table: Table, name: str) -> bool:
    """A column of numbers, or one that has lost them, which is better named than overlooked."""
    if table.holds_numbers(name):
        return True
    return table.axes(name) == 1 and table.sample(name).null_count == len(table.sample(name))


def _class_named(table: Table, free: list[str], known: list[str]) -> Family | None:
    places = places_by_name([spelling(name) for name in free], known)
    named = [
        name
        for name, place in zip(free, places, strict=True)
        if place is not None and _could_be_scores(table, name)
    ]
    if len(named) > 1 and sums_to_one(table, named, 1e-4):
        return _family(named, named)
    # A class that is never the truth has a column too.
    chosen = set(named)
    others = [name for name in free if name not in chosen and not headers.claim(name).role]
    others = [name for name in others if not headers.is_outcome(name) and not headers.is_feature(name)]
    others = [name for name in others if table.holds_numbers(name)]
    is_numbered = bool(named) and all(name.isdigit() for name in named)
    extra = {name for name in others if (name.isdigit() if is_numbered else _is_unit_fraction(table, name))}
    columns = [name for name in free if name in chosen or name in extra]
    if len(columns) > 1 and (is_numbered or sums_to_one(table, columns)):
        return _family(columns, columns)
    if len(named) < 2 or 2 * len(named) < len(known):
        return None
    if not sums_to_one(table, named):
        rivals = (
            extra
            if all(_is_unit_fraction(table, n) for n in named[:20])
            else filter(table.holds_fractions, others)
        )
        if rivals := sorted(rivals):
            raise InputError(
                f"{listing(named)} look like the scores, and {listing(rivals)} could be further classes. "
                "List the score columns with --scores a,b,c."
            )
    return _family(named, named)


def _is_unit_fraction(table: Table, name: str) -> bool:
    values = table.sample_numbers(name)
    return (
        values is not None
        and 0 <= values.min() <= values.max() <= 1
        and (table.holds_fractions(name) or not values.any())
    )


def sums_to_one(table: Table, columns: Sequence[str], slack: float = 0.02) -> bool:
    """Whether the first rows sum to 1, or all to 100."""
    samples = [table.sample_numbers(name) for name in columns]
    whole = [values for values in samples if values is not None]
    if len(whole) < len(columns) or len(set(map(len, whole))) > 1:
        return False
    sums = np.sum(whole, axis=0)
    return any(np.allclose(sums, total, rtol=slack) for total in (1, 100))
