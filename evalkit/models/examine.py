"""Put questions to a live model about a run that it has made, and store its answers beside the run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from evalkit.analysis.examined import confident_mistakes
from evalkit.analysis.settings import Settings
from evalkit.analysis.shortcuts.search import Suspect, find_suspects
from evalkit.metrics.rows import RowTable
from evalkit.metrics.scores import probabilities
from evalkit.models.classifier import Classifier, batches_of
from evalkit.models.painting import make_painter
from evalkit.models.perturbations import PERTURBATIONS
from evalkit.models.pixels import PixelScale
from evalkit.models.saliency import saliency_maps
from evalkit.models.sources import Source
from evalkit.pipeline import analyse
from evalkit.runs.examination import Examination, PaintTrial, PerturbedPredictions
from evalkit.runs.images.survey import survey
from evalkit.runs.run import Run

PAINTED = 150  # pictures of each kind that a shortcut is tried on
PERTURBED_PIXELS, PERTURBED_ROWS = 1 << 21, (200, 2000)  # the sample has this many pixels, within these rows
_DRIFT = 0.05  # in a probability. Half precision and other batch sizes move it less.


class InputsChangedError(Exception):
    """The model does not answer as the run says that it did, so these are not the inputs that it had."""


@dataclass(frozen=True)
class LiveRun:
    """A run, with the model and the inputs that made it."""

    run: Run
    model: Classifier
    source: Source
    scale: PixelScale | None  # None unless the inputs are pictures
    logged: np.ndarray  # the position in `source` of each row that was logged

    @cached_property
    def table(self) -> RowTable:
        return analyse(self.run, Settings(depth="metrics"))[1]

    def ids(self, rows: np.ndarray) -> np.ndarray:
        return np.array(self.run.rows.names(rows), str)

    def positions(self, rows: np.ndarray) -> np.ndarray:
        places = self.run.rows.positions
        return self.logged[rows if places is None else places[rows]]

    def inputs(self, rows: np.ndarray) -> Tensor:
        """What the model was given for these distinct rows."""
        positions = self.positions(rows)
        batches = list(self.source.batches(positions=np.sort(positions)))
        if sum(len(batch.positions) for batch in batches) != len(rows):
            raise InputsChangedError
        inputs = torch.cat([batch.inputs.cpu() for batch in batches])[np.argsort(np.argsort(positions))]
        self._check(inputs[:16], rows[:16])
        return inputs

    def _check(self, inputs: Tensor, rows: np.ndarray) -> None:
        scores = self.table.scores
        assert scores is not None
        now = self.model.logits(inputs).softmax(dim=1).cpu().numpy()
        if np.abs(now - probabilities(scores.matrix.take(rows), scores.keys.kind)).max() > _DRIFT:
            raise InputsChangedError

    def predicted(self, inputs: Tensor, edit: Callable[[Tensor], Tensor], task: str) -> np.ndarray:
        """The model's answers after an `edit` of the inputs' pixels."""
        assert self.scale is not None
        batches = batches_of(self.model, inputs, task=task)
        return np.concatenate([self.model.predicted(self.scale.edited(batch, edit)) for (batch,) in batches])


def examine_pictures(live: LiveRun, examination: Examination) -> Iterator[Examination]:
    """`examination` after each question in turn, so that what is known so far can be saved."""
    assert live.scale is not None
    if live.run.rows.pictures is not None:
        found = survey(live.run.rows.pictures)
        trials = (_paint_trial(live, suspect, found.readable) for suspect in find_suspects(live.table, found))
        yield (examination := replace(examination, trials=tuple(filter(None, trials))))
    if len(rows := confident_mistakes(live.table)):
        maps = saliency_maps(
            live.model, live.scale, live.inputs(rows), live.table.predicted[rows], live.ids(rows)
        )
        notes = examination.notes + (
            () if maps else ("There are no saliency maps: the model gives no gradients.",)
        )
        yield (examination := replace(examination, saliency=maps, notes=notes))
    yield replace(examination, robustness=_perturbed(live))


def _sample(is_wanted: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(is_wanted))[:most])


def _paint_trial(live: LiveRun, suspect: Suspect, readable: np.ndarray) -> PaintTrial | None:
    assert live.scale is not None
    table, favoured = live.table, suspect.predicted
    is_other, is_given = readable & (table.target != favoured), table.predicted == favoured
    fooled = _sample(suspect.members & is_other & is_given, PAINTED)
    clean = _sample(~suspect.members & is_other & ~is_given, PAINTED)
    if not len(clean):
        return None
    fooled_inputs, clean_inputs = live.inputs(fooled), live.inputs(clean)
    painter = make_painter(suspect.trait, live.scale.pixels(fooled_inputs), live.scale.pixels(clean_inputs))
    painted_out, painted_in = (
        np.stack(
            [live.predicted(inputs, partial(paint, control=control), "Painting") for control in (False, True)]
        )
        for inputs, paint in ((fooled_inputs, painter.paint_out), (clean_inputs, painter.paint_in))
    )
    trait = suspect.trait
    return PaintTrial(
        favoured, trait.quality, trait.extent, live.ids(fooled), painted_out, live.ids(clean), painted_in
    )


def _perturbed(live: LiveRun) -> PerturbedPredictions:
    size = int(np.clip(PERTURBED_PIXELS // live.source.first().shape[2:].numel(), *PERTURBED_ROWS))
    rows = _sample(np.ones(len(live.table), bool), size)
    inputs, random = live.inputs(rows), torch.Generator().manual_seed(0)

    def predicted(name: str) -> np.ndarray:
        edit = PERTURBATIONS[name]
        return live.predicted(inputs, lambda pixels: edit(pixels, random), f"Robustness: {name}")

    changed = np.stack([predicted(name) for name in PERTURBATIONS])
    names = np.array(list(PERTURBATIONS))
    return PerturbedPredictions(names, live.ids(rows), live.table.predicted[rows], changed)
