"""Scores saved as one column a class: prob_cat, prob_dog; or cat, dog."""

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from evalkit.errors import Advice, InputError, listing
from evalkit.metrics.classes import distinct_names
from evalkit.reading import headers
from evalkit.reading.columns.classes import places_by_name
from evalkit.reading.columns.labels import labels_of, shared_ends, spelling
from evalkit.reading.columns.rivals import ambiguity_error
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table


class Family(NamedTuple):
    columns: tuple[str, ...]  # one a class, or one column of lists
    classes: tuple[str, ...] | None  # as the headers name them


def _names_one(table: Table, wanted: str) -> bool:
    return wanted in table.names or not ("," in wanted or "*" in wanted or "?" in wanted)


def named_columns(table: Table, wanted: str, flag: str) -> list[str]:
    """The columns that a flag names: one, "a,b,c", or a pattern such as "p_*"."""
    if _names_one(table, wanted):
        return [table.find(wanted, flag)]
    if "," in wanted:
        return list(dict.fromkeys(table.find(name.strip(), flag) for name in wanted.split(",")))
    if not (columns := _matching(table, wanted)):
        raise InputError(f"{flag} {wanted} matches no column. {table.listed()}")
    return columns


def named_family(table: Table, wanted: str) -> Family:
    """The columns that --scores names, and their classes."""
    columns = named_columns(table, wanted, "--scores")
    if _names_one(table, wanted):
        return Family(tuple(columns), None)
    parsed = [headers.per_class(name) for name in columns]
    if all(parsed):
        return _family(columns, [found[1] for found in parsed if found])
    if "," in wanted:
        return _family(columns, columns)
    lead, _, tail = wanted.partition("*")
    if "?" in wanted or "*" in tail:
        return _family(columns, columns)
    starred = [name[len(lead) : len(name) - len(tail)] or name for name in columns]  # what * stands for
    return _family(columns, starred)


def scores_advice(table: Table, columns: Sequence[str]) -> Advice:
    """The option that names these columns of scores: by a pattern if one fits, and else one by one."""
    pattern = "*".join(shared_ends(columns))
    fits = len(columns) > 1 and set(_matching(table, pattern)) == set(columns)
    return Advice(scores=pattern if fits else ",".join(columns))


def _matching(table: Table, pattern: str) -> list[str]:
    return [name for name in table.names if fnmatchcase(name.lower(), pattern.lower())]


def _family(columns: Sequence[str], classes: Sequence[str]) -> Family:
    names = [spelling(name) or name for name in classes]
    if all(name.isascii() and name.isdigit() for name in names) and len({len(name) for name in names}) == 1:
        numbers = sorted(map(int, names))
        if numbers == list(range(len(names))):  # prob_00, prob_01
            names = [str(int(name)) for name in names]
    return Family(tuple(columns), tuple(distinct_names(names)))


def find_family(
    table: Table, target: str, used: set[str], options: ReadOptions
) -> tuple[Family | None, list[str]]:
    """The columns of per-class scores, if there are any, and those that hold the same as logits."""
    free = [name for name in table.names if name not in used]
    if len(free) < 2 or options.task == "regression" or table.holds_fractions(target):
        return None, []
    known = labels_of(target, table.column(target)).names
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    class_named = set(_named_for({name: name for name in free}, known))  # a class may be called Class_1
    for name in free:
        if name not in class_named and (found := headers.per_class(name)):
            groups[found[0]][name] = found[1]
    if len(class_named) > 1 and 2 * len(class_named) >= len(known):
        groups = {kind: group for kind, group in groups.items() if kind not in ("class", "c")}
    families = [family for kind, group in groups.items() if (family := _prefixed(table, kind, group, known))]
    if not families:
        return _class_named(table, free, known), []
    best = [family for family in families if not headers.says(family.columns[0], "LOGIT")] or families
    if len(best) > 1:
        starts = [f"{family.columns[0]}, ..." for family in best]
        raise ambiguity_error(starts, "the scores", [scores_advice(table, family.columns) for family in best])
    return best[0], [name for family in families for name in family.columns]


def _prefixed(table: Table, kind: str, group: dict[str, str], known: list[str]) -> Family | None:
    """The columns that share a word for their kind, if they are one model's scores for these labels."""
    group = {name: own for name, own in group.items() if table.may_hold_numbers(name)}
    longer = {name: f"{kind.split()[-1]} {own}" for name, own in group.items()}
    if _named_for(longer, known) and not _named_for(group, known):
        group = longer  # prob_class_1 for the label class_1
    is_label = set(_named_for(group, known))
    columns = [name for name, own in group.items() if name in is_label or not headers.is_summary(own)]
    if len(columns) < len(group) and _sums_to_one(table, list(group), 1e-3):
        columns = list(group)  # prob_y is a letter's
    if len(columns) < 2:
        return None
    family = _family(columns, [group[name] for name in columns])
    if headers.says(kind, "LOGIT"):
        return family
    if len(known) == 2 and _rise_together(table, columns[:2]):
        return None
    if any(headers.says(kind, word) for word in ("PROB", "SCORE", "CONF")):
        from_zero = set(family.classes or ()) == set(map(str, range(len(columns))))
        names_most = len(is_label) > 1 and 2 * len(is_label) > len(known)
        fits = from_zero or len(is_label) >= len(known) or names_most
    else:  # pred_1 and pred_2 may hold labels
        fits = len(is_label) >= max(len(known), 2) and any(map(table.holds_fractions, columns[:20]))
    # prob_lr and prob_svm are two models, unless they behave as one model's probabilities.
    return family if fits or _sums_to_one(table, columns) else None


def _rise_together(table: Table, columns: Sequence[str]) -> bool:
    """Two classes' probabilities move apart, and two folds' probabilities of one class together."""
    one, other = map(table.sample_numbers, columns)
    if one is None or other is None or not 10 <= len(one) == len(other):
        return False
    with np.errstate(all="ignore"):
        return all(map(table.holds_probabilities, columns)) and bool(np.corrcoef(one, other)[0, 1] > 0.7)


def _named_for(names: dict[str, str], known: list[str]) -> list[str]:
    """The columns whose class, their value in `names`, is among the `known` labels."""
    places = places_by_name([spelling(name) for name in names.values()], known)
    return [column for column, place in zip(names, places, strict=True) if place is not None]


def _class_named(table: Table, free: list[str], known: list[str]) -> Family | None:
    """Columns that bear the classes' own names. A class that is never the truth has one too."""
    is_named = set(filter(table.may_hold_numbers, _named_for({name: name for name in free}, known)))
    named = [name for name in free if name in is_named]
    others = list(filter(table.holds_numbers, _roleless(free, is_named)))
    if named and all(map(str.isdigit, named)):
        numbered = [name for name in free if name.isdigit() and table.may_hold_numbers(name)]
        return _family(numbered, numbered) if len(numbered) > 1 else None
    if whole := _whole_distribution(table, free, is_named, set(others)):
        is_headless = all(re.fullmatch(r"column \d+", name) for name in whole)
        return Family(tuple(whole), None) if is_headless else _family(whole, whole)
    if len(named) < 2 or 2 * len(named) < len(known):
        return None
    are_probabilities = all(map(table.holds_probabilities, named[:20]))
    is_like_them = table.holds_probabilities if are_probabilities else table.holds_fractions
    extra = list(filter(is_like_them, others))
    if extra and not _sums_to_one(table, named):
        advice = [scores_advice(table, named), scores_advice(table, named + extra)]
        raise InputError(
            t"{listing(named)} look like the scores, and {listing(extra)} could be further classes. "
            t"List the score columns with {advice}."
        )
    return _family(named, named)


def _whole_distribution(table: Table, free: list[str], named: set[str], roleless: set[str]) -> list[str]:
    """The most columns that sum to 1, the `named` among them. A class may even have a role's name: file."""
    if len(named) + len(roleless) < 2:
        return []
    every = [name for name in free if name in named or table.holds_probabilities(name)]
    plain = [name for name in every if name in named or name in roleless]
    if len(every) > len(plain) > 1 and _sums_to_one(table, every, 1e-3):
        return every
    return plain if len(plain) > 1 and _sums_to_one(table, plain) else []


def _roleless(names: list[str], taken: set[str]) -> list[str]:
    free = (name for name in names if name not in taken and not headers.claim(name).role)
    return [name for name in free if not headers.is_outcome(name) and not headers.is_feature(name)]


def _sums_to_one(table: Table, columns: Sequence[str], slack: float = 0.02) -> bool:
    """Whether the sampled rows sum to 1, or all to 100."""
    samples = [table.sample_numbers(name) for name in columns]
    whole = [values for values in samples if values is not None]
    if len(whole) < len(columns) or len(set(map(len, whole))) > 1:
        return False
    sums = np.sum(whole, axis=0)
    return any(np.allclose(sums, total, rtol=slack) for total in (1, 100))
