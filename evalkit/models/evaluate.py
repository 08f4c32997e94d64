"""`evaluate_model` and `examine_model`: the public ways from a live model to a run."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from evalkit.api import evaluate
from evalkit.documents import Evaluation, FilePath
from evalkit.errors import InputError, counted
from evalkit.models.classifier import Classifier, borrowed, unwrapped
from evalkit.models.examine import InputsChangedError, LiveRun, examine_pictures
from evalkit.models.folders import LAYOUT, split_folders
from evalkit.models.loading import Pretrained, described, load_model
from evalkit.models.names import ClassMatch, OutputNames, match_classes
from evalkit.models.nearest import nearest_rows
from evalkit.models.pixels import PixelScale, find_scale
from evalkit.models.sources import Batch, Source, Transform, data_source, folder_source
from evalkit.reading.columns.classes import given_classes
from evalkit.reading.options import ReadOptions
from evalkit.reading.read import read_run
from evalkit.runs.examination import Examination, save_examination
from evalkit.runs.layout import PREDICTIONS, parts_in
from evalkit.runs.run import Run
from evalkit.writing.writer import RunWriter

CHANGED = (
    "The model answers differently when the data is read again, so saliency, robustness and other checks that need "
    "it were left out. Use evaluation data without random changes, which can be read twice in the same order."
)


def evaluate_model(
    model: nn.Module | FilePath,
    data: Any,
    *,
    run: FilePath | None = None,
    train: Any = None,
    classes: FilePath | Iterable[Any] | None = None,
    transform: Transform | None = None,
    device: str | torch.device | None = None,
    class_map: FilePath | Mapping[str, Any] | None = None,
    name: str | None = None,
    examine: bool = True,
    overwrite: bool = False,
) -> Evaluation:
    """Run a classifier over `data`, write the run, and evaluate it.

    `model` is a torch module that gives (N, K) scores, or the name or folder of a timm or Hugging Face model.
    `data` and `train` are each a Dataset or DataLoader of (input, label), or a folder of class folders. With
    `train`, mistakes get their nearest training rows, and leaks are looked for. `classes` names the model's
    outputs, `class_map` merges them into the data's classes, and `transform` makes an input of each picture.

    Without `run`, the run lives in a temporary folder for as long as the result does. ``examine=False`` leaves
    out saliency, robustness, neighbours and the confirmation of shortcuts. The model is left as it was. A picture
    that cannot be read is set aside, and classes that cannot be matched raise `InputError`.

    >>> data = torch.utils.data.TensorDataset(torch.eye(3), torch.tensor([0, 1, 1]))
    >>> round(evaluate_model(nn.Identity(), data).summary()["accuracy"], 2)
    0.67
    """
    pretrained = _pretrained(model)
    source, training = _sources(pretrained, data, train, transform)
    known = pretrained.names if classes is None else OutputNames(given_classes(classes))
    with ExitStack() as cleanup:
        folder = Path(tempfile.mkdtemp(prefix="evalkit-") if run is None else run).expanduser()
        if run is None:
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        with borrowed(pretrained.module, device) as classifier:
            first = _begin(classifier, source, training)
            match = match_classes(source, classifier.inspect(first), known, classes is not None, class_map)
            classifier.merged = match.merged
            scale = find_scale(first, source.transform)
            name = name or _name(model, run)
            dataset = Path(data).resolve().name if isinstance(data, str | PathLike) else None
            about = {"name": name, "dataset": dataset, "score_kind": "logits", "overwrite": overwrite}
            with RunWriter(folder, match.classes, distributed=False, **about) as writer:  # type: ignore[arg-type]
                writer.describe(model=_model_name(model), parameters=_parameters(pretrained.module))
                logged = _log_predictions(writer, classifier, source, match, scale)
                if training is not None:
                    _log_training(writer, training, match)
            examination = Examination("test", _unreadable(source), _notes(match, source, training))
            save_examination(folder, examination)
            if examine:
                live = LiveRun(read_run(folder), classifier, source, scale, logged)
                _examine(folder, live, examination, training, match)
        evaluation = evaluate(folder)
        weakref.finalize(evaluation, cleanup.pop_all().close)
    return evaluation


def examine_model(
    model: nn.Module,
    data: Any,
    run: FilePath,
    *,
    train: Any = None,
    split: str | None = None,
    transform: Transform | None = None,
    device: str | torch.device | None = None,
) -> None:
    """Add saliency, robustness, confirmed shortcuts and, with `train`, neighbours to a run from `RunWriter`.

    `data` holds the rows of the run's reported `split`, in the order in which they were logged. It and the other
    arguments are as for `evaluate_model`. Raises `InputError` unless the model gives the run's scores on it.
    """
    folder = Path(run).expanduser()
    stored = read_run(folder, ReadOptions(split=split))
    if stored.rows.scores is None or not parts_in(folder / PREDICTIONS) or stored.task != "classification":
        raise InputError(
            f"{folder.name} must be a classifier's run from RunWriter, with a score for each class."
        )
    pretrained = _pretrained(model)
    source, training = _sources(pretrained, data, train, transform)
    places = stored.rows.positions
    logged = getattr(source, "positions", np.arange(len(stored.rows) if places is None else places[-1] + 1))
    mismatch = InputError(
        f"The model does not give the scores in {folder.name} on this data. Give the model that made the run, "
        "and the same rows in the same order, without random changes."
    )
    with borrowed(pretrained.module, device) as classifier:
        first = _begin(classifier, source, training)
        is_short = len(logged) < len(stored.rows) or (places is not None and len(logged) <= places[-1])
        if classifier.inspect(first) != len(stored.classes) or is_short:
            raise mismatch
        classifier.offsets = _offsets(stored)
        live = LiveRun(stored, classifier, source, find_scale(first, source.transform), logged)
        try:
            live.inputs(np.unique(np.linspace(0, len(stored.rows) - 1, 16).astype(int)))
        except InputsChangedError:
            raise mismatch from None
        match = ClassMatch(stored.classes, OutputNames(stored.classes) if source.is_folder else None)
        unreadable = stored.examination.unreadable if stored.examination else ()
        _examine(folder, live, Examination(str(stored.rows.split), unreadable), training, match)


def _offsets(run: Run) -> np.ndarray | float:
    """What to add to two classes' logits, so that the higher is the class that the run's threshold picks."""
    if run.threshold is None:
        return 0.0
    with np.errstate(divide="ignore"):
        cut = np.log(run.threshold) - np.log1p(-run.threshold) if run.score_kind == "probs" else run.threshold
    return np.where(np.arange(2) == run.positive_class, -cut, 0.0)


def _pretrained(model: Any) -> Pretrained:
    if isinstance(model, str | PathLike):
        return load_model(str(model))
    if not isinstance(model, nn.Module):
        raise InputError(f"Expected a torch module, or a model's name or folder; got {type(model).__name__}.")
    return described(unwrapped(model))


def _sources(
    model: Pretrained, data: Any, train: Any, transform: Transform | None
) -> tuple[Source, Source | None]:
    """A folder that holds splits gives its test split, or else its validation split."""

    def source(given: Any, splits: tuple[str, ...]) -> Source:
        if not isinstance(given, str | PathLike):
            return data_source(given, transform, model.transform)
        folder = Path(given).expanduser()
        if not folder.is_dir():
            raise InputError(f"{given} is not a folder. {LAYOUT}")
        if found := split_folders(folder):
            if not any(split in found for split in splits):
                raise InputError(f"{given} has no {splits[0]} folder. Name the folder of the split to use.")
            folder = next(found[split] for split in splits if split in found)
        return folder_source(folder, transform or model.transform, model.channels)

    return source(data, ("test", "val")), None if train is None else source(train, ("train",))


def _begin(model: Classifier, source: Source, training: Source | None) -> torch.Tensor:
    for own in filter(None, (training, source)):
        own.device = model.device
        first = own.first()
    return first


def _log_predictions(
    writer: RunWriter, model: Classifier, source: Source, match: ClassMatch, scale: PixelScale | None
) -> np.ndarray:
    """Returns the position in `source` of each row."""
    logged = []
    for batch in source.batches("Predicting"):
        logits, embeddings = model.logits_and_embeddings(batch.inputs)
        paths = [source.paths[at] for at in batch.positions] if source.paths and scale else None
        target = match.target(source, batch.labels)
        writer.log(
            logits, target, embeddings=embeddings, paths=paths, **_ids_and_pictures(source, batch, scale)
        )
        logged.append(batch.positions)
    return np.concatenate(logged)


def _log_training(writer: RunWriter, training: Source, match: ClassMatch) -> None:
    scale = find_scale(training.first(), training.transform)
    for batch in training.batches("Noting the training data"):
        writer.log_reference(
            match.target(training, batch.labels), **_ids_and_pictures(training, batch, scale)
        )


def _ids_and_pictures(source: Source, batch: Batch, scale: PixelScale | None) -> dict[str, Any]:
    return {
        "ids": batch.positions if source.ids is None else [source.ids[at] for at in batch.positions],
        "images": None if scale is None else scale.as_bytes(batch.inputs),
    }


def _examine(
    folder: Path, live: LiveRun, found: Examination, training: Source | None, match: ClassMatch
) -> None:
    """Each answer is saved as it comes, since a large model on a CPU takes minutes and may be stopped."""
    try:
        if training is not None:
            found = replace(found, neighbours=nearest_rows(live, training, match.target))
            save_examination(folder, found)
        if live.scale is not None:
            for found in examine_pictures(live, found):  # noqa: B020
                save_examination(folder, found)
    except InputsChangedError:
        save_examination(folder, replace(found, notes=(*found.notes, CHANGED)))


def _unreadable(source: Source) -> tuple[str, ...]:
    return tuple(str(source.key(position)) for position in sorted(source.unreadable))


def _notes(match: ClassMatch, source: Source, training: Source | None) -> tuple[str, ...]:
    notes = [match.note] if match.note else []
    if source.is_folder and source.transform is None:
        notes.append("No transform was given, so the model got each picture at its own size, from 0 to 1.")
    if training is not None and training.unreadable:
        notes.append(f"{counted(len(training.unreadable), 'training picture')} could not be read.")
    return tuple(notes)


def _model_name(model: Any) -> str:
    if isinstance(model, str | PathLike):
        return Path(model).resolve().name if Path(model).is_dir() else str(model)
    return type(unwrapped(model)).__name__


def _name(model: Any, run: FilePath | None) -> str:
    return (
        _model_name(model) if run is None or isinstance(model, str | PathLike) else Path(run).resolve().name
    )


def _parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
