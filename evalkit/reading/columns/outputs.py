"""The truth and the model's outputs, for every row of a table, in the terms of `Run`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np
import pyarrow as pa

from evalkit.errors import Advice, InputError, listing
from evalkit.metrics.label_sets import MultiLabels
from evalkit.metrics.scores import SLACK
from evalkit.reading import headers, limits
from evalkit.reading.columns import binary, scanning, suggestions
from evalkit.reading.columns.classes import some
from evalkit.reading.columns.labels import Labels
from evalkit.reading.columns.no_answer import NO_ANSWER, unanswered_rows
from evalkit.reading.columns.numbering import number
from evalkit.reading.columns.roles import Roles, spare_note
from evalkit.reading.headers import Rank
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table, data_rows
from evalkit.runs.blocks import Matrix, Source
from evalkit.runs.run import LabelKind, ScoreKind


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
    answers: pa.ChunkedArray | None = None  # the free text behind `predicted`
    grades: tuple[float, ...] | None = None
    label_sets: MultiLabels | None = None
    reference_sets: list[MultiLabels] = field(default_factory=list)

    @property
    def task(self) -> LabelKind:
        if self.label_sets is not None:
            return "multilabel"
        return "classification" if self.classes else "regression"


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
                f"column {name}, {data_rows(huge)}: {values[huge[0]]:g} is too large to square. Fix it."
            )
    return Outputs(target, predicted)


def classification(
    table: Table, roles: Roles, options: ReadOptions, declared: list[str] | None, references: Sequence[Labels]
) -> Outputs:
    """`declared` is the list of classes, if the user or the run gave one. May change `roles`.

    Once a flag names the predictions, scores or a confidence that no flag asks for are left out with a
    note if they cannot be read.
    """
    try:
        return _read_outputs(table, roles, options, declared, references)
    except InputError as error:
        if not forget_spare_roles(roles, options):
            raise
        roles.notes.append(spare_note(error))
        return _read_outputs(table, roles, options, declared, references)


def forget_spare_roles(roles: Roles, options: ReadOptions) -> bool:
    """Take away the inferred scores and confidence beside named predictions. False if there are none."""
    asked_for = (options.scores, options.confidence, options.score_kind, options.threshold)
    if options.predicted is None or roles.predicted is None or any(ask is not None for ask in asked_for):
        return False
    had_any = roles.has_scores or roles.confidence is not None
    roles.scores = roles.score = roles.confidence = None
    return had_any


def _read_outputs(
    table: Table, roles: Roles, options: ReadOptions, declared: list[str] | None, references: Sequence[Labels]
) -> Outputs:
    found = number(table, roles, options, declared, references)
    notes = [*roles.notes, *found.notes]
    outputs = Outputs(found.target, found.predicted, found.classes, found.references, notes)
    outputs.positive = binary.positive_class(outputs.classes, options.positive)
    if options.free_text:
        _add_no_answer(outputs, table, roles)
    if found.scores is not None and roles.scores is not None:
        _add_scores(outputs, found.scores, roles.scores.columns, options)
    elif roles.score is not None:
        if options.positive is None and found.label_one is not None and len(found.classes) == 2:
            outputs.positive = found.label_one
        if len(found.classes) != 2 and (roles.predicted is None or roles.is_score_declared):
            raise _one_score_error(table, roles, options, found.classes)
        _add_score(outputs, roles.score, _unlogged(table, roles.score, options), roles, options)
    if roles.confidence is not None:
        confidence = _unlogged(table, roles.confidence, options)
        _add_confidence(outputs, roles.confidence, confidence, roles, options)
    return outputs


def _add_no_answer(outputs: Outputs, table: Table, roles: Roles) -> None:
    """Blank predictions become a last class, for which there can be no score."""
    if outputs.predicted is None:
        return
    is_unanswered = unanswered_rows(table, roles, outputs.target, outputs.predicted)
    if not is_unanswered.any():
        return
    if NO_ANSWER in outputs.classes:
        raise InputError(
            f"{NO_ANSWER!r} is a class, and also stands for blank predictions. Rename the class."
        )
    outputs.no_answer = len(outputs.classes)
    outputs.classes = [*outputs.classes, NO_ANSWER]
    outputs.predicted = np.where(is_unanswered, np.int32(outputs.no_answer), outputs.predicted)
    outputs.positive = None
    if roles.has_scores:
        roles.scores = roles.score = None
        outputs.notes.append("The scores are not used, since some rows have no answer.")


def _one_score_error(table: Table, roles: Roles, options: ReadOptions, classes: list[str]) -> InputError:
    problem = (
        f"{roles.score} is one score a row, which needs two classes, and {roles.target} has "
        f"{len(classes):,}: {some(classes)}."
    )
    if len(classes) < 2:
        return InputError(f"{problem} List both with --classes.")
    if roles.predicted is not None:
        return InputError(
            f"{problem} If it is the predictions' confidence, use --confidence in place of --scores."
        )
    unused = [name for name in table.names if name not in roles.used]
    if options.scores is None and (
        advice := suggestions.column_advice(table, options, [roles.target], unused)
    ):
        return InputError(t"{problem} Name the predictions with {advice}.")
    remedy = "Give a score for every class with --scores, or the predictions with --predicted"
    if table.holds_numbers(roles.target):
        return InputError(t"{problem} {remedy}; for measurements, use {Advice(task='regression')}.")
    return InputError(f"{problem} {remedy}.")


def _unlogged(table: Table, name: str, options: ReadOptions) -> np.ndarray:
    """One number a row, as a probability if the header calls it the log of one."""
    values = table.numbers(name)
    is_log = headers.says(name, "LOGPROB") and options.score_kind is None and not (values > 0).any()
    return np.exp(values) if is_log else values


def _add_scores(outputs: Outputs, scores: Matrix, columns: tuple[str, ...], options: ReadOptions) -> None:
    if options.score_kind in (None, "probs") and _rows_sum_to(scores, 100, slack=0.02):
        scores = Matrix(tuple(map(Percentages, scores.sources)), scores.width)
        outputs.notes.append("The scores sum to 100, and are read as percentages.")
    kind = cast(ScoreKind | None, options.score_kind)
    if kind is None and (kind := header_kind(columns)) and _rows_sum_to(scores, 1, slack=0.05):
        kind = None
        outputs.notes.append(f"Every row of {listing(columns, most=3)} sums to 1, as probabilities do.")
    outputs.scores, outputs.score_kind, outputs.score_columns = scores, kind, columns
    if options.threshold is not None:
        _cut_pair(outputs, scores, options.threshold)


def header_kind(columns: tuple[str, ...]) -> ScoreKind | None:
    if all(headers.says(name, "LOGIT") for name in columns):
        return "logits"
    if all(headers.says(name, "RANKING") for name in columns):
        return "ranking"
    return None


def _rows_sum_to(scores: Matrix, total: float, slack: float) -> bool:
    """Whether every row divides `total` among the classes, give or take the share `slack`."""

    def is_divided(block: np.ndarray) -> np.ndarray:
        error = abs(block.sum(axis=1, dtype=np.float64) / total - 1)
        return np.asarray((error <= slack) & (block >= -SLACK).all(axis=1))

    return scanning.every_row(scores, is_divided)


def _cut_pair(outputs: Outputs, scores: Matrix, threshold: float) -> None:
    """A threshold on two columns of scores is on the positive class's, or on the logits' difference."""
    if scores.width != 2:
        raise InputError(f"--threshold needs two classes, and there are {scores.width:,}. Leave it out.")
    if outputs.positive is None:
        advice = binary.positive_advice(outputs.classes)
        raise InputError(t"--threshold needs a positive class. Name it with {advice}.")
    pair = scores.take(np.arange(len(scores)))
    own, other = pair[:, outputs.positive], pair[:, 1 - outputs.positive]
    # Margins are compared as logits are.
    is_logits = outputs.score_kind == "logits" or not binary.in_unit(pair)
    if not is_logits and (abs(own + other - 1) > 0.01).any():
        problem = "--threshold needs one score, and these two do not sum to 1."
        if len(outputs.score_columns) == 1:
            raise InputError(f"{problem} Save the positive class's score in a column of its own.")
        advice = [Advice(scores=outputs.score_columns[outputs.positive])]
        raise InputError(t"{problem} Name the positive class's column with {advice}.")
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
        outputs.positive = _scored_class(name, values, outputs, options)
        found = binary.two_columns(name, values, outputs.positive, options)
        outputs.scores, outputs.score_kind, outputs.score_columns = found.scores, found.kind, (name,)
        _apply_cut(outputs, found.predicted, found.threshold, is_asked=options.threshold is not None)
    elif role == "confidence":
        roles.score, roles.confidence = None, name
    else:
        roles.score = None
        roles.used.discard(name)
        if headers.rank(name) <= Rank.PLAIN:
            outputs.notes.append(
                f"{name} is not used as a score or a confidence; to use it, name it by a flag."
            )


def _score_role(
    outputs: Outputs, name: str, values: np.ndarray, roles: Roles, options: ReadOptions
) -> Literal["score", "confidence", "metadata"]:
    classes, predicted = outputs.classes, outputs.predicted
    if predicted is None or roles.is_score_declared:
        return "score"
    if np.isnan(values).all():
        return "metadata"
    if len(classes) != 2:
        return "confidence" if roles.confidence is None and _could_be_confidence(name, values) else "metadata"
    is_told = options.threshold is not None or options.score_kind is not None
    if is_told or binary.header_class(name, classes) is not None:
        return "score"
    if headers.rank(name) is Rank.VAGUE or roles.confidence is not None:
        fits = binary.in_unit(values) and outputs.positive in binary.reproduced_by(values, predicted)
        return "score" if fits else "metadata"
    is_positive = binary.is_positive_score(name, values, predicted, classes, outputs.positive)
    return "score" if is_positive else "confidence"


def _could_be_confidence(name: str, values: np.ndarray) -> bool:
    if headers.rank(name) > Rank.PLAIN or headers.is_logit(name):
        return False
    is_percent = headers.says(name, "PROB") and binary.as_fraction(values) is not None
    return binary.in_unit(values) or is_percent


def _scored_class(name: str, values: np.ndarray, outputs: Outputs, options: ReadOptions) -> int:
    """The class that a lone score is for: by its header, the positive class, or the predictions it gives."""
    own = binary.header_class(name, outputs.classes)
    if own is not None and options.positive is not None and own != outputs.positive:
        label = outputs.classes[own]
        raise InputError(t"{name} is the score of {label!r}. Use {Advice(positive=label)}.")
    positive = outputs.positive if own is None else own
    if positive is None and outputs.predicted is not None:
        owners = binary.reproduced_by(values, outputs.predicted)
        positive = owners[0] if len(owners) == 1 else None
    if positive is None:
        raise InputError(
            t"{name} is one class's score. Name it with {binary.positive_advice(outputs.classes)}."
        )
    return positive


def _add_confidence(
    outputs: Outputs, name: str, values: np.ndarray, roles: Roles, options: ReadOptions
) -> None:
    fraction = binary.as_fraction(values)
    is_useless = np.isnan(values).all() or (fraction is None and outputs.scores is not None)
    if is_useless and options.confidence is None:
        roles.confidence = None
        outputs.notes.append(f"{name} holds no confidences in 0..1, and is not used.")
        return
    if fraction is None:
        row = int(((values < 0) | (values > 1)).argmax())
        remedy = t"leave the column out with {Advice(drop=name)}"
        raise InputError(
            t"column {name}, {data_rows([row])}: expected a confidence in 0..1, or percentages throughout, "
            t"got {values[row]:g}. Fix it, or {remedy if options.confidence is None else 'leave out --confidence'}."
        )
    is_spare = options.predicted is not None and options.confidence is None
    if (is_spare or outputs.no_answer is not None) and _has_gaps(outputs, fraction):
        roles.confidence = None
        outputs.notes.append(f"{name} is blank in some rows, and is not used.")
        return
    outputs.confidence = fraction.clip(0, 1)
    if fraction is not values:
        outputs.notes.append(f"{name} is read as percentages.")
    if outputs.scores is None and outputs.predicted is not None and len(outputs.classes) == 2:
        _add_scores_from_confidence(outputs, name, outputs.confidence, outputs.predicted)


def _has_gaps(outputs: Outputs, confidence: np.ndarray) -> bool:
    is_scored = outputs.target >= 0
    if outputs.predicted is not None:
        is_scored &= outputs.predicted >= 0
    return bool(np.isnan(confidence[is_scored]).any())


def _add_scores_from_confidence(
    outputs: Outputs, name: str, confidence: np.ndarray, predicted: np.ndarray
) -> None:
    """Of two classes, the one that was not predicted has the rest of the probability.

    A confidence under 0.5 cannot be the larger of two probabilities, so it gives no scores.
    """
    if outputs.no_answer is None and not (confidence < 0.5).any():
        outputs.scores = binary.from_confidence(confidence, predicted)
        outputs.score_kind, outputs.score_columns = "probs", (name,)
    elif binary.reproduced_by(confidence, predicted):
        outputs.notes.append(
            f"{name} is read as top-1 confidence, though it is low wherever one class is predicted. "
            f"If it is the other class's probability, use {Advice(scores=name)}."
        )
