"""Classes that are in order: grades, stages and ratings."""

import math
from collections.abc import Sequence

from evalkit.errors import InputError
from evalkit.reading.columns import classes, labels
from evalkit.reading.columns.roles import Roles
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables import cells
from evalkit.reading.tables.table import Table


def ordered_classes(
    table: Table, roles: Roles, options: ReadOptions, declared: list[str] | None
) -> tuple[bool, list[str] | None]:
    """Whether the classes are in order, and the list of them that holds from here on.

    An ordered Categorical of three classes or more gives both answers, unless a list is declared.
    """
    if options.task == "regression" or options.ordinal is False:
        return False, declared
    order = [labels.spelling(name) for name in table.orders.get(roles.target, ())]
    is_offered = bool(order) and declared in (None, order)
    if is_offered and (options.ordinal or (len(order) > 2 and _fits(table, roles, order))):
        return True, order
    if not options.ordinal or declared is not None or roles.scores is not None:
        return bool(options.ordinal), declared
    return True, None if roles.legend else _in_numeric_order(table, roles)


def _fits(table: Table, roles: Roles, order: list[str]) -> bool:
    """Whether the model's outputs are for these classes, so that taking them as the list changes no figure."""
    if roles.scores is not None:
        return sorted(roles.scores.classes or order) == sorted(order)
    if roles.predicted is None or table.holds_fractions(roles.predicted):
        return False
    return set(labels.read_labels(table, roles.predicted).names) <= set(order)


def _in_numeric_order(table: Table, roles: Roles) -> list[str] | None:
    """Labels such as 1.5, by their size. Whole numbers come in order by themselves."""
    target = labels.read_labels(table, roles.target)
    names = [name for name in target.names if name not in classes.unlabelled(target, None, None)]
    if classes.are_numbers(name for name in names if not cells.is_missing(name)):
        return None
    if roles.predicted is not None:
        names = list(dict.fromkeys([*names, *labels.read_labels(table, roles.predicted).names]))
    if any(math.isnan(_number(name)) for name in names):
        raise _order_error(sorted(names))
    return sorted(names, key=_number)


def check_not_alphabetical(names: list[str]) -> None:
    """Score columns and folders sort the classes' names, which says nothing of their order on a scale."""
    if len(names) > 2 and names == sorted(names) and any(math.isnan(_number(name)) for name in names):
        raise _order_error(names)


def _order_error(names: list[str]) -> InputError:
    return InputError(
        f"--ordinal needs the order of {classes.some(names)}. List them from the lowest to the highest with --classes."
    )


def grades(names: Sequence[str]) -> tuple[float, ...]:
    """Where each class lies on the scale: at its own value if all are numbers, and else at its position.

    So a grade that no row has still lies between its neighbours.

    >>> grades(["0", "1", "4"]), grades(["mild", "severe"])
    ((0.0, 1.0, 4.0), (0.0, 1.0))
    """
    values = tuple(map(_number, names))
    are_numbers = all(map(math.isfinite, values)) and len(set(values)) == len(values)
    return values if are_numbers else tuple(map(float, range(len(names))))


def _number(name: str) -> float:
    try:
        return float(name.replace(",", "."))
    except ValueError:
        return math.nan
