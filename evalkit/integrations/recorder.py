"""What the callbacks share: a run that follows a training, and never gets in its way."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.errors import InputError, listing, warn_user
from evalkit.metrics.arrays import to_numpy
from evalkit.runs import layout
from evalkit.writing.resume import set_run_aside
from evalkit.writing.writer import RunWriter
lazy from evalkit.api import evaluate

_OWN_SETTINGS = {"path", "resume", "distributed"}  # of RunWriter, which the callbacks decide


def warn_only(message: str) -> None:
    """Warn without raising, even where warnings are errors."""
    try:
        warn_user(message)
    except UserWarning:
        logging.getLogger("evalkit").warning(message)


@contextmanager
def never_raising(consequence: str) -> Iterator[None]:
    """Turn any failure into a warning, so that it cannot end a training."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, InputError | OSError | UserWarning) else repr(error)
        warn_only(f"evalkit {consequence}: {cause}")


def history_name(name: str) -> str:
    """A tracker's name for a number, such as val/loss, as the history's: val_loss."""
    return re.sub(r"^valid(ation)?_", "val_", name.replace("/", "_"))


def token_rows(scores: Any, target: Any) -> tuple[np.ndarray, np.ndarray]:
    """(N, T, K) scores or (N, T) labels beside (N, T) targets, as a row for each token that is not padding."""
    scores, target = to_numpy(scores), to_numpy(target)
    if scores.shape[:2] != target.shape:
        raise InputError(
            f"Expected (N, T, K) scores beside (N, T) labels, got {scores.shape} and {target.shape}."
        )
    return scores[target != -100], target[target != -100]


class Recorder:
    """One process's part in a run, which is opened for each training or evaluation and closed after it.

    Once it is made, no method raises. A failure is a warning, and leaves the run incomplete if rows were lost.
    """

    def __init__(
        self, path: str | os.PathLike[str], report: bool | Mapping[str, Any], settings: Mapping[str, Any]
    ) -> None:
        if unknown := settings.keys() - (signature(RunWriter).parameters.keys() - _OWN_SETTINGS):
            raise InputError(f"ReportCallback takes no {listing(sorted(unknown))}. See RunWriter's settings.")
        self.path = Path(path).expanduser().resolve()
        self.settings = dict(settings)
        self._overwrite = self.settings.pop("overwrite", False)
        self._report = report
        self._writer: RunWriter | None = None
        self._is_baseline = (
            False  # whether the folder holds only this recorder's evaluations before a training
        )
        self._logged_epochs: set[tuple[float, str]] = set()
        self._failed_now: set[str] = set()  # splits that have lost rows in the pass under way
        self._unsound: set[str] = set()  # those whose last pass has

    def make_room(self) -> None:
        """Before a new training, on one rank: move an earlier run aside, unless it may be overwritten."""
        if not (self._overwrite or self._is_baseline):
            with never_raising("found an earlier run"):
                set_run_aside(self.path)

    def open(self, is_new: bool, distributed: bool, **defaults: Any) -> None:
        """Start a new run after `make_room`, or carry on the one that is there."""
        self._logged_epochs = set()
        if is_new:
            self._unsound = set()
        self._is_baseline = not is_new and (self._is_baseline or not (self.path / layout.ABOUT).exists())
        settings = defaults | {name: value for name, value in self.settings.items() if value is not None}
        with never_raising("cannot record this run"):
            self._writer = RunWriter(
                self.path, overwrite=is_new, resume=not is_new, distributed=distributed, **settings
            )
        self.end_pass()  # an open pass of an earlier job may be of other weights

    @contextmanager
    def logging(self, split: str) -> Iterator[None]:
        """Around all the work for some rows. If it fails, the rest of this pass over `split` is skipped."""
        was_sound = split not in self._failed_now
        with never_raising(f"cannot record the rest of this pass over {split!r}"):
            self._failed_now.add(split)
            self._unsound.add(split)
            yield
            if was_sound:
                self._failed_now.remove(split)
                self._unsound.remove(split)

    def takes_rows(self, split: str) -> bool:
        return self._writer is not None and split not in self._failed_now

    def log(self, split: str, **rows: Any) -> None:
        """`RunWriter.log`, inside `logging`."""
        assert self._writer is not None
        self._writer.log(split=split, **rows)

    def end_pass(self) -> None:
        """End the passes under way, and delete those before them, which would pile up over the epochs."""
        self._failed_now = set()
        if self._writer is not None:
            with never_raising("cannot save the run"):
                self._writer.end_pass()
                for path in layout.parts_in(self.path / layout.EARLIER).values():
                    path.unlink(missing_ok=True)

    def log_epoch(self, epoch: float, values: Mapping[str, Any]) -> None:
        """Add to the history. A name keeps the first number that it was given for an epoch."""
        new = {name: value for name, value in values.items() if (epoch, name) not in self._logged_epochs}
        if self._writer is not None and new:
            with never_raising("cannot add to the history"):
                self._writer.log_epoch(epoch, **new)
                self._logged_epochs.update((epoch, name) for name in new)

    def describe(self, **facts: Any) -> None:
        if self._writer is not None:
            with never_raising("cannot save the run"):
                self._writer.describe(**facts)

    def close(self, error: BaseException | None = None) -> None:
        """Stop writing. After an `error` of the training's own, the run stays incomplete."""
        writer, self._writer = self._writer, None
        if writer is not None:
            error = error or (InputError("Rows were lost.") if self._unsound else None)
            with never_raising("cannot save the run"):
                writer.__exit__(type(error) if error else None, error, None)

    def report(self) -> None:
        """On one rank, once all have closed: save the report in the run's folder."""
        has_rows = bool(layout.parts_in(self.path / layout.PREDICTIONS))
        if self._report is not False and has_rows:
            with never_raising(f"cannot make the report of {self.path}"):
                options = self._report if isinstance(self._report, Mapping) else {}
                evaluate(self.path, **options).save(self.path / "report")
