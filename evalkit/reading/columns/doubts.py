"""Tables whose plain reading gives a believable number, while their values point to another reading."""

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError, listing
from evalkit.reading import headers
from evalkit.reading.columns import binary, rivals
from evalkit.reading.columns.classes import places_by_name
from evalkit.reading.columns.labels import as_position, labels_of, spelling
from evalkit.reading.columns.outputs import Outputs
from evalkit.reading.columns.roles import Roles
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table
from evalkit.runs import arrow

ENOUGH = 20  # rows, under which any of these patterns may be chance
_WIDEST = 100  # scores a row; to look at more would cost a large file a second read of its first block


def refuse_doubtful(table: Table, roles: Roles, outputs: Outputs, options: ReadOptions) -> None:
    """Ask about a classification whose roles were inferred. A flag that names the role settles it."""
    if len(table) < ENOUGH:
        return
    head = outputs.scores.head()[:1000] if outputs.scores and outputs.scores.width <= _WIDEST else None
    if options.target is None and options.truth is None:
        _refuse_vague_truth(table, roles, outputs, head)
    if head is None:
        return
    target = outputs.target[: len(head)]
    if options.scores is None:
        _refuse_sorted_scores(table, roles, outputs, head)
    if options.target is None and options.truth is None and roles.predicted is None:
        _refuse_own_label(table, roles, head, target)
    if options.classes is None and options.positive is None and options.labels is None:
        _refuse_misnumbered(table, roles, outputs, head, target)


def _refuse_vague_truth(table: Table, roles: Roles, outputs: Outputs, head: np.ndarray | None) -> None:
    """A name such as category is as likely to head metadata, with the truth under one such as digit."""
    said = outputs.predicted if outputs.predicted is not None or head is None else head.argmax(axis=1)
    if said is None or headers.claim(roles.target).rank < 3:
        return
    said = said[:100_000]
    if _kappa(outputs.target[: len(said)], said) > 0.1:
        return
    for name in _unclaimed(table, roles):
        if not rivals.alike(table, name, roles.target):
            continue
        other = labels_of(name, table.column(name)[: len(said)])
        named = zip(other.names, places_by_name(other.names, outputs.classes), strict=True)
        places = (as_position(label) if at is None else at for label, at in named)
        known = [at if at is not None and 0 <= at < len(outputs.classes) else -1 for at in places]
        if _kappa(other.positions(known), said) > 0.4:
            raise InputError(
                f"the predictions match {roles.target} no better than chance, and {name} far better. "
                "Name the true labels with --target."
            )


def _kappa(one: np.ndarray, other: np.ndarray) -> float:
    """Agreement beyond chance, and 0 where there is no room for any. -1 counts as a label."""
    size = max(one.max(), other.max()) + 2
    chance = np.bincount(one + 1, minlength=size) @ np.bincount(other + 1, minlength=size) / len(one) ** 2
    return float(((one == other).mean() - chance) / (1 - chance)) if chance < 1 else 0.0


def _unclaimed(table: Table, roles: Roles) -> list[str]:
    """The columns of one value a row whose names say nothing of a role or of the outcome."""
    free = (name for name in table.names if name not in roles.used and not headers.is_outcome(name))
    return [name for name in free if not headers.claim(name).role and table.axes(name) == 1]


def _refuse_sorted_scores(table: Table, roles: Roles, outputs: Outputs, head: np.ndarray) -> None:
    """Top-k output has the best score first, with the classes in another column."""
    if head.shape[1] < 3 or len(head) < ENOUGH or not (head[:, :-1] >= head[:, 1:]).all():
        return
    kinds = (
        getattr(table.columns[name], "type", pa.null()) for name in table.names if name not in roles.used
    )
    is_varied = outputs.predicted is not None and (outputs.predicted[: len(head)] > 0).mean() > 0.3
    if is_varied or any(arrow.is_list(kind) and not pa.types.is_floating(kind.value_type) for kind in kinds):
        raise InputError(
            f"{listing(outputs.score_columns)} falls from left to right in every row, as top-k scores do. "
            "Save the scores in the order of the classes, or leave them out with --drop. If they are in "
            "that order, name them with --scores."
        )


def _refuse_own_label(table: Table, roles: Roles, head: np.ndarray, target: np.ndarray) -> None:
    """Many tools save what the model said under the name label, beside its score."""
    if not headers.says(roles.target, "CLASS") or headers.is_only_truth(roles.target):
        return
    is_confidence = (
        roles.score is not None
        and headers.claim(roles.score).rank < 2
        and headers.per_class(roles.score) is None
        and not roles.is_score_declared
        and binary.in_unit(values := table.numbers(roles.score))
        and (values >= 0.5).all()
    )
    is_echo = (head.argmax(axis=1) == target).all() and any(
        rivals.alike(table, roles.target, name) for name in _unclaimed(table, roles)
    )
    if is_confidence or is_echo:
        sign = f"{roles.score} is never under 0.5" if is_confidence else "it always agrees with the scores"
        raise InputError(
            f"{roles.target} could be the model's answer rather than the truth, since {sign}. Name the "
            f"true labels with --target or --truth. {table.listed()}"
        )


def _refuse_misnumbered(
    table: Table, roles: Roles, outputs: Outputs, head: np.ndarray, target: np.ndarray
) -> None:
    """Nothing says which number the class of prob_cat has, but a wrong guess shows."""
    first = outputs.score_columns[0]
    named = headers.per_class(first)
    name = named[1] if named else first if len(outputs.score_columns) > 1 else None
    if (
        name is None
        or headers.is_summary(name)
        or as_position(name) is not None
        or binary.side(name) is not None
    ):
        return
    labels = table.sample(roles.target).drop_null().to_pylist()
    if roles.legend or any(as_position(spelling(label)) is None for label in labels):
        return
    if _fits_otherwise(head.argmax(axis=1)[target >= 0], target[target >= 0], head.shape[1]):
        remedy = "--positive 0 or --positive 1" if roles.score else "--classes, in the order of their numbers"
        raise InputError(
            f"nothing says which number in {roles.target} stands for {name}, and the scores fit the labels "
            f"far better in another order than the usual one. Say which with {remedy}."
        )


def _fits_otherwise(top: np.ndarray, target: np.ndarray, width: int) -> bool:
    """Whether each score column leads most often for a class of its own, and clearly not the one in its place."""
    counts = np.bincount(target * width + top, minlength=width * width).reshape(width, width)
    sizes = counts.sum(axis=1, keepdims=True)
    if not sizes.all():
        return False
    shares = counts / sizes
    owners = shares.argmax(axis=0)
    gain = (shares.max(axis=0) - shares.diagonal()).mean()
    return len(set(owners.tolist())) == width and bool(gain > max(2 / np.sqrt(sizes.min() * width / 2), 0.2))
