"""The truth and the model's outputs, for every row of a table, in the terms of `Run`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from evalkit.errors import InputError, listing
from evalkit.runs import binary, cells, classes, headers, labels, limits
from evalkit.runs.blocks import Matrix, Source
from evalkit.runs.families import Family
from evalkit.runs.labels import Labels
from evalkit.runs.options import ReadOptions
from evalkit.runs.roles import Roles
from evalkit.runs.run import ScoreKind
from evalkit.runs.table import Table, data_rows, distinct


@dataclass
class Outputs:
    """Labels are -1, and numbers NaN, where they are missing."""

    target: np.ndarray
    predicted: np.ndarray | None = None
    confidence: np.ndarray | None = None
    scores: Matrix | None = None
    classes: list[str] = field(default_factory=list)
    score_kind: ScoreKind | None = None
    score_columns: tuple[str, ...] = ()
    positive: int | None = None
    threshold: float | None = None
    references: list[np.ndarray] = field(default_factory=list)  # the targets of splits without predictions
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Percentages:
    source: Source

    def __len__(self) -> int:
        return len(self.source)

    def pieces(self) -> Iterator[np.ndarray]:
        return (piece / 100 for piece in self.source.pieces())


def regression(table: Table, roles: Roles) -> Outputs:
    assert roles.predicted is not None
    target, predicted = (table.numbers(name).astype(np.float64) for name in (roles.target, roles.predicted))
    return Outputs(target, predicted)


def classification(
    table: Table, roles: Roles, options: ReadOptions, declared: list[str] | None, references: Sequence[Labels]
) -> Outputs:
    """`declared` is the list of classes, if the user or the run gave one."""
    target = labels.read_labels(table, roles.target)
    predicted = None if roles.predicted is None else labels.read_labels(table, roles.predicted)
    legend, scores, names = dict(roles.legend), None, declared
    if roles.scores is not None:
        roles.scores, names = _ordered(roles.scores, declared, legend, options.labels)
        scores = table.matrix(roles.scores.columns)
        names = _score_classes(scores, names, roles.scores)
        if predicted is not None and not legend and all(map(labels.is_integer, names)):
            legend = _legend_by_argmax(scores, names, target, predicted)
    columns, shown = _in_one_form([target, *filter(None, [predicted]), *references], legend, names)
    outputs = _positions(columns, predicted is not None, names, declared is None, roles, options)
    outputs.classes = distinct(shown.get(name, name) for name in outputs.classes)
    outputs.positive = binary.positive_class(outputs.classes, options.positive)
    if scores is not None and roles.scores is not None:
        _add_scores(outputs, scores, roles.scores, options)
    elif roles.score is not None:
        _add_score(outputs, table, roles, options)
    if roles.confidence is not None:
        _add_confidence(outputs, table, roles, options)
    return outputs


def _ordered(
    family: Family, declared: list[str] | None, legend: dict[str, str], way: str | None
) -> tuple[Family, list[str] | None]:
    """The score columns in the order of the classes, and those classes. May add to `legend`."""
    if family.classes is None:
        return family, declared
    names, count = list(family.classes), len(family.columns)
    numbers = [labels.as_position(name) if labels.is_integer(name) else None for name in names]
    if declared is None:
        # 0, 1, 10, 2 is a model's order when folders name the classes. Any other order is the file's alone.
        if set(numbers) != set(range(count)) or names == sorted(names) or way == "positions":
            return family, names
        declared = [str(i) for i in range(count)]
    if len(declared) != count:
        raise InputError(
            f"there are {count} score columns ({listing(family.columns)}) for {len(declared)} classes "
            f"({classes.some(declared)}). Give one class for each with --classes, or name the columns with --scores."
        )
    places = classes.places_by_name(names, declared)
    if None in places and set(numbers) in ({*range(count)}, {*range(1, count + 1)}):
        first = 0 if 0 in numbers else 1
        places = [int(name) - first for name in names]
        legend.update({name: declared[int(name) - 1] for name in names} if first else {})
    if all(place is None for place in places):
        places = list(range(count))
    if len(set(places) - {None}) < count:
        raise InputError(
            f"the score columns are for {classes.some(names)}, but the classes are {classes.some(declared)}. "
            "Make --classes agree with the headers."
        )
    columns = [column for _, column in sorted(zip(places, family.columns, strict=True))]
    return Family(tuple(columns), tuple(declared)), declared


def _score_classes(scores: Matrix, names: list[str] | None, family: Family) -> list[str]:
    limits.hold(scores.width, limits.CLASSES, "scores a row", "Name the scores with --scores.")
    if scores.width < 2:
        raise InputError(f"{family.columns[0]} has one score a row. Save it as a plain column.")
    if names is not None and len(names) != scores.width:
        raise InputError(
            f"{family.columns[0]} has {scores.width:,} scores a row, but there are {len(names):,} classes "
            f"({classes.some(names)}). Give one class for each score with --classes."
        )
    return [str(i) for i in range(scores.width)] if names is None else names


def _legend_by_argmax(scores: Matrix, names: list[str], target: Labels, predicted: Labels) -> dict[str, str]:
    """The names of numbered score columns, if the predicted labels give every one of them away."""
    if all(labels.as_position(name) is not None for name in predicted.names):
        return {}
    top = np.concatenate(scores.sum(lambda block: [block.argmax(axis=1)], description="Naming the scores"))
    legend = labels.legend_of(Labels("", names, top), predicted) or {}
    columns, left = set(names) - set(legend), set(target.names) - set(legend.values())
    if legend and len(columns) == len(left) == 1:
        legend[columns.pop()] = left.pop()
    return legend if len(set(legend.values())) == len(names) else {}


def _in_one_form(
    columns: list[Labels], legend: dict[str, str], names: list[str] | None
) -> tuple[list[Labels], dict[str, str]]:
    """Labels all as names, if the classes have them, or else all as numbers, and the names to show for those."""
    numbers = sorted(legend, key=int)
    legend = dict(zip(numbers, distinct(legend[number] for number in numbers), strict=True))
    if names is not None and not all(map(labels.is_integer, names)):
        fits = None not in classes.places_by_name(list(legend.values()), names)
        return [column.renamed(legend) for column in columns] if fits and legend else columns, {}
    inverse = {name: number for number, name in legend.items()}
    return [c if all(map(labels.is_integer, c.names)) else c.renamed(inverse) for c in columns], legend


def _positions(
    columns: list[Labels],
    has_predicted: bool,
    names: list[str] | None,
    from_file: bool,
    roles: Roles,
    options: ReadOptions,
) -> Outputs:
    """`columns` holds the target, any predicted labels, and then the references' targets."""
    predicted = columns[1] if has_predicted else None
    absent = classes.unlabelled(columns[0], predicted, names)
    columns[0] = target = columns[0].renamed(dict.fromkeys(absent))
    if predicted is not None:
        columns[1] = predicted = predicted.renamed(
            dict.fromkeys(classes.unpredicted(target, predicted, names))
        )
    if not target.names:
        raise InputError(
            f"no row has a label in {target.column}. Give the true labels with --truth or --target."
        )
    notes = [f"In {target.column}, {classes.some(absent)} is read as no label."] * bool(absent)
    if names is None:
        labels.refuse_label_sets(target, predicted.names if predicted else ())
        if predicted is not None:
            classes.refuse_strangers(target, predicted)
        names = classes.found_classes(columns)
        names = binary.completed(names, options.positive) if roles.score is not None else names
        places = classes.match(columns, names, "names")
        notes += (
            []
            if len(names) == 2 and set(map(labels.as_position, names)) == {0, 1}
            else labels.respellings(target, predicted)
        )
    else:
        places = classes.match(columns, names, options.labels)
        names, respelled = classes.spellings(columns, places, names, prefer_labels=from_file)
        notes += respelled
    found = [column.positions(own) for column, own in zip(columns, places, strict=True)]
    guessed = found.pop(1) if has_predicted else None
    return Outputs(found[0], guessed, classes=names, references=found[1:], notes=notes)


def _add_scores(outputs: Outputs, scores: Matrix, family: Family, options: ReadOptions) -> None:
    is_logits = all(headers.says(name, "LOGIT") for name in family.columns)
    kind = cast(ScoreKind | None, options.score_kind or ("logits" if is_logits else None))
    head = scores.head()[:1000]
    head = head[np.isfinite(head).all(axis=1)]
    if (
        kind in (None, "probs")
        and len(head)
        and head.min() >= 0
        and np.allclose(head.sum(1, np.float64), 100, rtol=0.02)
    ):
        scores = Matrix(tuple(map(Percentages, scores.sources)), scores.width)
        outputs.notes.append("The scores sum to 100, and are read as percentages.")
    outputs.scores, outputs.score_kind, outputs.score_columns = scores, kind, family.columns
    if options.threshold is not None:
        _cut_pair(outputs, scores, options.threshold)


def _cut_pair(outputs: Outputs, scores: Matrix, threshold: float) -> None:
    """A threshold on two columns of scores applies to the positive class's, or to the logits' difference."""
    if scores.width != 2 or outputs.positive is None:
        raise InputError("--threshold needs two classes, and --positive unless one of them is 1 or true.")
    pair = scores.take(np.arange(len(scores)))
    own, other = pair[:, outputs.positive], pair[:, 1 - outputs.positive]
    is_logits = outputs.score_kind == "logits" or (outputs.score_kind is None and not binary.in_unit(pair))
    _apply_cut(
        outputs, binary.cut(own - other if is_logits else own, threshold, outputs.positive), threshold, True
    )


def _apply_cut(outputs: Outputs, predicted: np.ndarray, threshold: float, is_asked: bool) -> None:
    if outputs.predicted is None:
        outputs.predicted, outputs.threshold = predicted, threshold
    elif is_asked and not np.array_equal(predicted, outputs.predicted):
        outputs.notes.append(
            f"The prediction column stands, though a threshold of {threshold:g} would give other predictions; "
            "--drop that column to use the threshold."
        )


def _add_score(outputs: Outputs, table: Table, roles: Roles, options: ReadOptions) -> None:
    """One score a row becomes two columns, or the confidence, or turns out to be metadata."""
    name, count = roles.score, len(outputs.classes)
    assert name is not None
    values = table.numbers(name)
    own = binary.header_class(name, outputs.classes) if count == 2 else None
    is_told = (
        roles.is_score_declared
        or own is not None
        or options.threshold is not None
        or options.score_kind is not None
    )
    if count != 2 and (outputs.predicted is None or roles.is_score_declared):
        raise InputError(
            f"{name} is one score a row, which needs two classes, and {roles.target} has {count:,}: "
            f"{classes.some(outputs.classes)}. Give a score for every class with --scores, the predictions with "
            "--predicted, or both classes with --classes; for measurements, use --task regression."
        )
    if outputs.predicted is not None and not (is_told and count == 2):
        role = _vague_role(outputs, name, values, roles)
        if role != "score":
            roles.score, roles.confidence = None, name if role == "confidence" else roles.confidence
            roles.used -= set() if role == "confidence" else {name}
            return
    if own is not None and options.positive is not None and own != outputs.positive:
        raise InputError(
            f"{name} is the score of {outputs.classes[own]!r}, so --positive cannot name the other class."
        )
    outputs.positive = outputs.positive if own is None else own
    if outputs.positive is None:
        raise InputError(
            f"{name} is one class's score, but whose? Give --positive and one of {classes.some(outputs.classes)}."
        )
    found = binary.two_columns(name, values, outputs.positive, options)
    outputs.scores, outputs.score_kind, outputs.score_columns = found.scores, found.kind, (name,)
    _apply_cut(outputs, found.predicted, found.threshold, options.threshold is not None)


def _vague_role(outputs: Outputs, name: str, values: np.ndarray, roles: Roles) -> str:
    """What a column such as score is, beside the predictions: "score", "confidence" or "metadata"."""
    assert outputs.predicted is not None
    rank, is_pair = headers.claim(name).rank, len(outputs.classes) == 2
    if np.isnan(values).all():
        return "metadata"
    if is_pair and (rank == 3 or roles.confidence is not None):
        fits = binary.in_unit(values) and outputs.positive in binary.reproduced_by(values, outputs.predicted)
        return "score" if fits else "metadata"
    if is_pair:
        is_logit = headers.says(name, "LOGIT")
        return (
            "score"
            if is_logit or binary.is_positive_score(name, values, outputs.predicted, outputs.positive)
            else "confidence"
        )
    fraction = binary.as_fraction(values)
    is_clear = rank < 2 and roles.confidence is None and not headers.says(name, "LOGIT")
    is_scaled = fraction is values or (fraction is not None and headers.says(name, "PROB"))
    return "confidence" if is_clear and is_scaled else "metadata"


def _add_confidence(outputs: Outputs, table: Table, roles: Roles, options: ReadOptions) -> None:
    name = roles.confidence
    assert name is not None
    values = table.numbers(name)
    fraction = binary.as_fraction(values)
    if options.confidence is None and (
        np.isnan(values).all() or (fraction is None and outputs.scores is not None)
    ):
        roles.confidence = None
    elif fraction is None:
        row = int(((values < 0) | (values > 1)).argmax())
        raise InputError(
            f"column {name}, {data_rows([row])}: a confidence is in 0..1, or all are percentages; got "
            f"{cells.quoted(values[row])}. Mend it, or leave the column out with --drop {name}."
        )
    else:
        outputs.confidence = fraction.clip(0, 1)
        outputs.notes += [f"{name} is read as percentages."] * (fraction is not values)
