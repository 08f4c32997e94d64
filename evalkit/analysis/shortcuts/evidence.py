"""What bears a suspected shortcut out: the training pictures, and a live model's answers to painted ones."""

from dataclasses import dataclass

import numpy as np

from evalkit.analysis.context import Context
from evalkit.analysis.examined import rows_with_ids
from evalkit.analysis.shortcuts.search import Suspect
from evalkit.metrics.sampling import Sampling
from evalkit.runs.examination import PaintTrial
from evalkit.runs.images.survey import GREY, PLANES, costly, survey
from evalkit.runs.run import Reference, Rows

TRAINING_SAMPLE = 500  # pictures of the class, and of the others, where all would take long to decode
LEAST_EFFECT = 0.05  # the share of pictures by which an edit must outdo its control


@dataclass(frozen=True)
class TrainingShares:
    """How many training pictures have the trait."""

    in_class: float  # of the class that it draws pictures to
    elsewhere: float


@dataclass(frozen=True)
class EditEffect:
    n: int  # pictures that were edited
    rate: float  # the share that were fixed by painting it out, or drawn to the class by painting it in
    control: float  # the same for an edit of that size which leaves the trait alone
    is_clear: bool


def training_shares(suspect: Suspect, context: Context) -> TrainingShares | None:
    for rows in context.run.training:
        if found := _sketched(rows, suspect):
            target, sketches, readable = found
            has_trait, in_class = (
                suspect.trait.holds(sketches)[readable],
                target[readable] == suspect.predicted,
            )
            if in_class.any() and not in_class.all():
                return TrainingShares(float(has_trait[in_class].mean()), float(has_trait[~in_class].mean()))
    return None


def _sketched(rows: Rows | Reference, suspect: Suspect) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The labels and sketches of the rows, or of a sample that is quick to decode, and which are readable."""
    if isinstance(rows, Reference) and rows.hashes is not None:
        readable = rows.hashes.any(axis=1)
        if rows.sketches is not None:
            return rows.target, rows.sketches, readable
        if suspect.trait.quality in ("bright", "dark"):  # a fingerprint has the grey plane
            return (
                rows.target,
                np.broadcast_to(rows.hashes[:, None, GREY], (len(readable), PLANES, GREY.stop)),
                readable,
            )
    if rows.pictures is None:
        return None
    sample = np.arange(len(rows.target))
    if costly(rows.pictures):
        order = np.random.default_rng(0).permutation(sample)
        in_class = rows.target[order] == suspect.predicted
        sample = np.sort(
            np.concatenate([order[in_class][:TRAINING_SAMPLE], order[~in_class][:TRAINING_SAMPLE]])
        )
    found = survey(rows.pictures.subset(sample))
    assert found.sketches is not None
    return rows.target[sample], found.sketches, found.readable


def edit_effects(suspect: Suspect, context: Context) -> tuple[EditEffect, EditEffect] | None:
    """Of painting the trait out and of painting it in, if a model was tried on this one."""
    trials = context.run.examination.trials if context.run.examination else ()
    trial = next((trial for trial in trials if _is_about(trial, suspect)), None)
    if trial is None:
        return None
    fooled, clean = (rows_with_ids(context.run.rows, ids) for ids in (trial.fooled_ids, trial.clean_ids))
    if (fooled < 0).all() or (clean < 0).all():
        return None
    is_fixed = trial.painted_out == context.rows.target[fooled]
    is_drawn = trial.painted_in == suspect.predicted
    sampling = context.rows.sampling
    return _effect(is_fixed, fooled, sampling), _effect(is_drawn, clean, sampling)


def _is_about(trial: PaintTrial, suspect: Suspect) -> bool:
    """Other options may move a trait's outline by a cell or two."""
    extent = suspect.trait.extent
    overlap = float(np.count_nonzero(trial.cells & extent) / np.count_nonzero(trial.cells | extent))
    return (trial.predicted, trial.quality) == (suspect.predicted, suspect.trait.quality) and overlap >= 0.5


def _effect(outcomes: np.ndarray, rows: np.ndarray, sampling: Sampling) -> EditEffect:
    edited, control = outcomes[:, rows >= 0]
    sampling = sampling.take(rows[rows >= 0])
    change = sampling.paired(control, edited)
    return EditEffect(
        n=len(edited),
        rate=sampling.proportion(edited).value,
        control=sampling.proportion(control).value,
        is_clear=bool(change.low > 0 and change.value >= LEAST_EFFECT),
    )
