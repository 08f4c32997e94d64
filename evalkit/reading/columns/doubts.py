"""Tables whose plain reading gives a believable number, while their values point to another reading."""

import numpy as np
import pyarrow as pa

from evalkit.errors import Advice, InputError, listing
from evalkit.reading import headers
from evalkit.reading.columns import binary, classes, labels, ranked, rivals, scanning, suggestions
from evalkit.reading.columns.families import scores_advice
from evalkit.reading.columns.outputs import Outputs, forget_spare_roles
from evalkit.reading.columns.roles import Roles, spare_note
from evalkit.reading.headers import Rank
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table
from evalkit.runs import arrow

_WIDEST = 1000  # score columns whose order is checked, by a table of each against each class
_FEWEST = 5  # rows of a class, under which it says nothing about that order
_SAMPLE = 5000  # rows of each class, to see which way one score runs


def check_readings(table: Table, roles: Roles, outputs: Outputs, options: ReadOptions) -> None:
    """Ask about a classification whose roles were inferred. A flag that names the role settles it.

    Each check tests the headers first, so that most files' scores are not read for it.
    """
    if len(table) < binary.ENOUGH:
        return
    if options.target is None and options.truth is None:
        _check_vague_truth(table, roles, outputs)
        _check_label_is_truth(table, roles, outputs)
    if options.positive is None:
        _check_score_direction(table, roles, outputs)
    if options.classes is None and options.positive is None and options.labels is None:
        _check_column_order(table, roles, outputs)
    if options.scores is None and (error := _top_k_error(table, roles, outputs)):
        if not forget_spare_roles(roles, options):
            raise error
        outputs.scores = outputs.confidence = outputs.score_kind = None
        outputs.score_columns = ()
        outputs.notes.append(spare_note(error))


def _has_numbered_truth(table: Table, roles: Roles) -> bool:
    sample = table.sample(roles.target).drop_null().to_pylist()
    return classes.are_numbers(filter(None, map(labels.spelling, sample)))


def _predictions(outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
    """The positions of rows with a label and a prediction, sampled if scores decide; and those predictions."""
    if outputs.predicted is None:
        assert outputs.scores is not None
        return scanning.sample_top_columns(outputs.scores, outputs.target)
    rows = np.flatnonzero((outputs.target >= 0) & (outputs.predicted >= 0))
    return rows, outputs.predicted[rows]


def _other_label_columns(table: Table, roles: Roles) -> list[str]:
    """The columns that hold labels like the truth's, under names that say nothing of a role or the outcome."""
    free = [name for name in table.names if name not in roles.used and headers.rank(name) is Rank.NONE]
    return [name for name in free if table.axes(name) == 1 and rivals.alike(table, name, roles.target)]


def _positions(table: Table, name: str, known: list[str]) -> np.ndarray:
    """A column's labels as places among the `known` classes, by name or by number; -1 for any other."""
    column = labels.labels_of(name, table.column(name))
    places = []
    for label, place in zip(column.names, classes.places_by_name(column.names, known), strict=True):
        number = labels.as_position(label) if place is None else place
        places.append(number if number is not None and 0 <= number < len(known) else -1)
    return column.positions(places)


def _check_vague_truth(table: Table, roles: Roles, outputs: Outputs) -> None:
    """A name such as category is as likely to head metadata, with the truth under one such as digit."""
    if headers.rank(roles.target) < Rank.VAGUE or not (others := _other_label_columns(table, roles)):
        return
    rows, predicted = _predictions(outputs)
    if suggestions.kappa(outputs.target[rows], predicted) > 0.1:
        return
    for name in others:
        other = _positions(table, name, outputs.classes)[rows]
        if suggestions.kappa(other, predicted) > 0.4:
            advice = "--target" if np.array_equal(other, predicted) else _truth_advice(name, roles)
            raise InputError(
                t"the predictions match {roles.target} no better than chance, and {name} far better. "
                t"Name the true labels with {advice}."
            )


def _truth_advice(name: str, roles: Roles) -> Advice:
    """Another column as the truth, in a way that the present one cannot be taken for the predictions."""
    if roles.score is not None and roles.predicted is None:
        return Advice(target=name, scores=roles.score)
    return Advice(target=name)


def _check_label_is_truth(table: Table, roles: Roles, outputs: Outputs) -> None:
    """Many tools save what the model said under the name label, beside its score."""
    if roles.predicted is not None or not headers.says(roles.target, "CLASS"):
        return
    if headers.is_only_truth(roles.target):
        return
    others = _other_label_columns(table, roles)
    if _looks_like_confidence(table, roles):
        sign = f"{roles.score} is never under 0.5"
    elif others and _always_agrees(outputs):
        sign = "it always agrees with the scores"
    else:
        return
    truths = [name for name in others if not suggestions.is_copy(table, name, roles.target)]
    advice = [Advice(target=name, predicted=roles.target) for name in truths[:5]]
    raise InputError(
        t"{roles.target} could be the model's answer rather than the truth, since {sign}. Name the true "
        t"labels with {advice or '--target'}, or give a file of them with --truth. {table.listed()}"
    )


def _looks_like_confidence(table: Table, roles: Roles) -> bool:
    name = roles.score
    if name is None or roles.is_score_declared or headers.rank(name) > Rank.PLAIN or headers.per_class(name):
        return False
    values = table.numbers(name)
    return binary.in_unit(values) and bool((values >= 0.5).all())


def _always_agrees(outputs: Outputs) -> bool:
    rows, predicted = _predictions(outputs)
    return len(rows) > 0 and np.array_equal(outputs.target[rows], predicted)


def _check_score_direction(table: Table, roles: Roles, outputs: Outputs) -> None:
    """One score that is clearly lower for the positive class is more likely the other class's."""
    name, positive = roles.score, outputs.positive
    if name is None or positive is None or binary.header_class(name, outputs.classes) is not None:
        return
    values = table.numbers(name)
    own, other = (_class_sample(values, outputs.target == place) for place in (positive, 1 - positive))
    if not _is_clearly_lower(own, other):
        return
    column = None if roles.predicted is None else outputs.predicted
    if column is not None and positive in binary.reproduced_by(values, column):
        return  # the prediction column confirms whose score it is
    names = outputs.classes[positive], outputs.classes[1 - positive]
    raise InputError(
        t"{name} is clearly lower for the class {names[0]!r} than for {names[1]!r}. If it is the score of "
        t"{names[1]!r}, use {Advice(positive=names[1])}. If the model is worse than chance, use "
        t"{Advice(positive=names[0])}."
    )


def _class_sample(values: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    known = values[is_member & ~np.isnan(values)]
    return np.sort(known[arrow.spread_rows(len(known), _SAMPLE)])


def _is_clearly_lower(own: np.ndarray, other: np.ndarray) -> bool:
    """Whether the ROC AUC of two sorted samples is under 0.4, and three standard errors under chance."""
    pairs = len(own) * len(other)
    if not pairs:
        return False
    wins = np.searchsorted(other, own, "left").sum() + np.searchsorted(other, own, "right").sum()
    auc = wins / 2 / pairs  # a tie counts half
    standard_error = np.sqrt((len(own) + len(other) + 1) / (12 * pairs))
    return bool(auc < min(0.4, 0.5 - 3 * standard_error))


def _top_k_error(table: Table, roles: Roles, outputs: Outputs) -> InputError | None:
    """Top-k output has the best score first, with the classes in another column."""
    if outputs.scores is None or outputs.scores.width < 3:
        return None
    is_varied = outputs.predicted is not None and (outputs.predicted > 0).mean() > 0.3
    has_label_lists = any(_holds_label_lists(table, name) for name in table.names if name not in roles.used)
    if not (is_varied or has_label_lists) or not scanning.every_row(outputs.scores, ranked.is_descending):
        return None
    problem = (
        f"{listing(outputs.score_columns)} falls from left to right in every row, as top-k scores do. "
        "Save the scores in the order of the classes"
    )
    if outputs.predicted is not None:
        return InputError(t"{problem}, or leave them out with {Advice(drop=list(outputs.score_columns))}.")
    advice = scores_advice(table, outputs.score_columns)
    return InputError(t"{problem}. Only if they are in that order already, use {advice}.")


def _holds_label_lists(table: Table, name: str) -> bool:
    kind = getattr(table.columns[name], "type", None)
    return kind is not None and arrow.is_list(kind) and not pa.types.is_floating(kind.value_type)


def _check_column_order(table: Table, roles: Roles, outputs: Outputs) -> None:
    """Nothing says which number the class of prob_cat has, but a wrong guess shows."""
    scores = outputs.scores
    if scores is None or roles.scores is None or roles.scores.classes is None or scores.width > _WIDEST:
        return
    names = roles.scores.classes
    is_placed = labels.as_position(names[0]) is not None or binary.side(names[0]) is not None
    if is_placed or roles.legend or not _has_numbered_truth(table, roles):
        return
    rows, top = scanning.sample_top_columns(scores, outputs.target)
    order = _better_order(suggestions.cross_counts(outputs.target[rows], top, scores.width))
    if order is not None:
        raise InputError(
            t"nothing says which number in {roles.target} stands for {names[0]}, and the scores fit the labels "
            t"far better in another order than the columns'. List the classes in the order of their numbers; "
            t"the rows suggest {labels.classes_advice([names[column] for column in order])}."
        )


def _better_order(counts: np.ndarray) -> list[int] | None:
    """The score column of each class number, if it is clearly not the one in its place.

    `counts` is (K, K): how often each class, a row, has its highest score in each column.
    """
    sizes = counts.sum(axis=1)
    common = np.flatnonzero(sizes >= _FEWEST)
    if len(common) < 2:
        return None
    shares = counts[common] / sizes[common, None]
    # Each class takes the column in which it leads the other classes most.
    columns = (shares - shares.mean(axis=0)).argmax(axis=1)
    if len(set(columns)) < len(common):
        return None
    places = np.arange(len(common))
    moved = columns != common
    if not moved.any():
        return None
    gain = (shares[places, columns] - shares[places, common])[moved].mean()
    standard_error = np.sqrt((0.5 / sizes[common][moved]).sum()) / moved.sum()
    if gain < max(4 * standard_error, 0.2):
        return None
    column_of = dict(zip(common.tolist(), columns.tolist(), strict=True))
    spare = iter(sorted(set(range(len(counts))) - set(column_of.values())))
    return [column_of[number] if number in column_of else next(spare) for number in range(len(counts))]
