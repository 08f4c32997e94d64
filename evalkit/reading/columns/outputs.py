"""The truth and the model's outputs, for every row of a table, in the terms of `Run`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np

from evalkit.errors import InputError
from evalkit.reading import headers, limits
from evalkit.reading.columns import binary
from evalkit.reading.columns.classes import some
from evalkit.reading.columns.labels import Labels
from evalkit.reading.columns.numbering import number
from evalkit.reading.columns.roles import Roles
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table, data_rows
from evalkit.runs.blocks import Matrix, Source
from evalkit.runs.run import ScoreKind


@dataclass
class Outputs:
    """Labels are -1, and numbers NaN, where they are missing."""

    target: np.ndarray
    predicted: np.ndarray | None = None
    classes: list[str] = field(default_factory=list)
    references: list[np.ndarray] = field(default_factory=list)  # the targets of splits without predictions
    notes: list[str] = field(default_factory=list)
    confidence: np.ndarray | None = None
    scores: Matrix | None = None
    score_kind: ScoreKind | None = None
    score_columns: tuple[str, ...] = ()
    positive: int | None = None
    threshold: float | None = None
    no_answer: int | None = None  # the last of `classes`, when it stands for blank predictions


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
    for name, values in ((roles.target, target), (roles.predicted, predicted)):
        if (huge := np.flatnonzero(np.isfinite(values) & (abs(values) > limits.MEASUREMENT))).size:
            raise InputError(
                f"column {name}, {data_rows(huge)}: {values[huge[0]]:g} is too large to square. Mend it."
            )
    return Outputs(target, predicted)


def classification(
    table: Table, roles: Roles, options: ReadOptions, declared: list[str] | None, references: Sequence[Labels]
) -> Outputs:
    """`declared` is the list of classes, if the user or the run gave one. May move `roles.score`."""
    found = number(table, roles, options, declared, references)
    outputs = Outputs(found.target, found.predicted, found.classes, found.references, found.notes)
    outputs.positive = binary.positive_class(outputs.classes, options.positive)
    if found.scores is not None and roles.scores is not None:
        _add_scores(outputs, found.scores, roles.scores.columns, options)
    elif roles.score is not None:
        if options.positive is None and found.label_one is not None and len(found.classes) == 2:
            outputs.positive = found.label_one
        _add_score(outputs, roles.score, _unlogged(table, roles.score, options), roles, options)
    if roles.confidence is not None:
        _add_confidence(
            outputs, roles.confidence, _unlogged(table, roles.confidence, options), roles, options
        )
    return outputs


def _unlogged(table: Table, name: str, options: ReadOptions) -> np.ndarray:
    """One number a row, as a probability if the header calls it the log of one."""
    values = table.numbers(name)
    is_log = headers.says(name, "LOGPROB") and options.score_kind is None and not (values > 0).any()
    return np.exp(values) if is_log else values


def _add_scores(outputs: Outputs, scores: Matrix, columns: tuple[str, ...], options: ReadOptions) -> None:
    is_logits = all(headers.says(name, "LOGIT") for name in columns)
    kind = cast(ScoreKind | None, options.score_kind or ("logits" if is_logits else None))
    if kind in (None, "probs") and _are_percentages(scores.head()[:1000]):
        scores = Matrix(tuple(map(Percentages, scores.sources)), scores.width)
        outputs.notes.append("The scores sum to 100, and are read as percentages.")
    outputs.scores, outputs.score_kind, outputs.score_columns = scores, kind, columns
    if options.threshold is not None:
        _cut_pair(outputs, scores, options.threshold)


def _are_percentages(rows: np.ndarray) -> bool:
    rows = rows[np.isfinite(rows).all(axis=1)]
    return bool(len(rows) and rows.min() >= 0 and np.allclose(rows.sum(1, np.float64), 100, rtol=0.02))


def _cut_pair(outputs: Outputs, scores: Matrix, threshold: float) -> None:
    """A threshold on two columns of scores is on the positive class's, or on the logits' difference."""
    if scores.width != 2 or outputs.positive is None:
        raise InputError("--threshold needs two classes, and --positive unless one of them is 1 or true.")
    pair = scores.take(np.arange(len(scores)))
    own, other = pair[:, outputs.positive], pair[:, 1 - outputs.positive]
    is_logits = outputs.score_kind == "logits" or (outputs.score_kind is None and not binary.in_unit(pair))
    if not is_logits and (abs(own + other - 1) > 0.01).any():
        raise InputError("--threshold needs one score: name the positive class's column with --scores.")
    with np.errstate(invalid="ignore"):
        predicted = binary.cut(own - other if is_logits else own, threshold, outputs.positive)
    _apply_cut(outputs, predicted, threshold, is_asked=True)


def _apply_cut(outputs: Outputs, predicted: np.ndarray, threshold: float, is_asked: bool) -> None:
    if outputs.predicted is None:
        outputs.predicted, outputs.threshold = predicted, threshold
    elif is_asked and not np.array_equal(predicted, outputs.predicted):
        outputs.notes.append(
            f"The prediction column stands, though a threshold of {threshold:g} would give other "
            "predictions; --drop that column to use the threshold."
        )


def _add_score(outputs: Outputs, name: str, values: np.ndarray, roles: Roles, options: ReadOptions) -> None:
    """One score a row becomes two columns, or the confidence, or turns out to be metadata."""
    role = _score_role(outputs, name, values, roles, options)
    if role == "score":
        outputs.positive = _whose(name, outputs, options)
        found = binary.two_columns(name, values, outputs.positive, options)
        outputs.scores, outputs.score_kind, outputs.score_columns = found.scores, found.kind, (name,)
        _apply_cut(outputs, found.predicted, found.threshold, is_asked=options.threshold is not None)
    elif role == "confidence":
        roles.score, roles.confidence = None, name
    else:
        roles.score = None
        roles.used.discard(name)
        if headers.claim(name).rank < 2:
            outputs.notes.append(
                f"{name} is not used as a score or a confidence; to use it, name it by a flag."
            )


def _score_role(
    outputs: Outputs, name: str, values: np.ndarray, roles: Roles, options: ReadOptions
) -> Literal["score", "confidence", "metadata"]:
    classes, predicted = outputs.classes, outputs.predicted
    if predicted is None or roles.is_score_declared:
        if len(classes) != 2:
            raise InputError(
                f"{name} is one score a row, which needs two classes, and {roles.target} has "
                f"{len(classes):,}: {some(classes)}. Give a score for every class with --scores, the "
                "predictions with --predicted, or both classes with --classes; or use --task regression."
            )
        return "score"
    rank, is_logit = headers.claim(name).rank, headers.is_logit(name)
    if np.isnan(values).all():
        return "metadata"
    if len(classes) != 2:
        fraction = binary.as_fraction(values)
        is_scaled = fraction is values or (fraction is not None and headers.says(name, "PROB"))
        return "confidence" if is_scaled and rank < 2 and not (is_logit or roles.confidence) else "metadata"
    is_told = options.threshold is not None or options.score_kind is not None
    if is_told or binary.header_class(name, classes) is not None:
        return "score"
    if rank == 3 or roles.confidence is not None:
        fits = binary.in_unit(values) and outputs.positive in binary.reproduced_by(values, predicted)
        return "score" if fits else "metadata"
    return "score" if binary.is_positive_score(name, values, predicted, outputs.positive) else "confidence"


def _whose(name: str, outputs: Outputs, options: ReadOptions) -> int:
    own = binary.header_class(name, outputs.classes)
    if own is not None and options.positive is not None and own != outputs.positive:
        raise InputError(f"{name} is the score of {outputs.classes[own]!r}. Leave out --positive.")
    positive = outputs.positive if own is None else own
    if positive is None:
        raise InputError(f"{name} is one class's score. Name it with --positive: {some(outputs.classes)}.")
    return positive


def _add_confidence(
    outputs: Outputs, name: str, values: np.ndarray, roles: Roles, options: ReadOptions
) -> None:
    fraction = binary.as_fraction(values)
    is_useless = np.isnan(values).all() or (fraction is None and outputs.scores is not None)
    if is_useless and options.confidence is None:
        roles.confidence = None
        outputs.notes.append(f"{name} holds no confidences in 0..1, and is not used.")
    elif fraction is None:
        row = int(((values < 0) | (values > 1)).argmax())
        raise InputError(
            f"column {name}, {data_rows([row])}: expected a confidence in 0..1, or percentages throughout, "
            f"got {values[row]:g}. Mend it, or leave the column out with --drop {name}."
        )
    else:
        outputs.confidence = fraction.clip(0, 1)
        if fraction is not values:
            outputs.notes.append(f"{name} is read as percentages.")
        if outputs.scores is None and _is_one_sided(outputs, fraction):
            outputs.notes.append(
                f"{name} is read as top-1 confidence, though it is low wherever one class is predicted. "
                f"If it is the other class's probability, use --scores {name}."
            )


def _is_one_sided(outputs: Outputs, confidence: np.ndarray) -> bool:
    if len(outputs.classes) != 2 or outputs.predicted is None or not (confidence < 0.5).any():
        return False
    return bool(binary.reproduced_by(confidence, outputs.predicted))
