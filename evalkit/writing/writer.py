"""Save an evaluation as a run directory.

with RunWriter("runs/mine", classes=names) as run:
    for images, labels in test_loader:
        run.log(model(images), labels, images=images)
"""

import atexit
import csv
import io
import math
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError, listing, warn_user
from evalkit.files import digest, write_atomic
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.classes import distinct_names
from evalkit.runs import layout
from evalkit.runs.images.pictures import Pictures
from evalkit.runs.images.pixels import Range, Style
from evalkit.runs.images.stores import ColumnStore
from evalkit.runs.images.survey import survey
from evalkit.writing import batch
from evalkit.writing.album import Album
from evalkit.writing.batch import Columns, Problem
from evalkit.writing.claim import Claim, keep_if_edited
from evalkit.writing.parts import Parts
from evalkit.writing.processes import Team, find_team, is_worker_starting

FLUSH_BYTES = 1 << 25
# Rows wait for a tenth of the run's age, within these bounds, so a long run does not make countless parts.
FLUSH_SECONDS = (2.0, 60.0)

_DECLARED = ("format_version", "classes", "task", "score_kind", "threshold", "positive")


def _not_repeated_by_workers[**P](method: Callable[P, None]) -> Callable[P, None]:
    """Each DataLoader worker runs the top of the script again, whose calls the main process has made already."""

    @wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        if not is_worker_starting():
            method(*args, **kwargs)

    return guarded


class RunWriter:
    """Streams predictions, with their ids and pictures, to a directory that `evalkit report` reads.

    `classes` is a count, or the labels in score-column order. `task` is "classification" or "regression";
    left out, fractional targets in the first batch mean regression. `score_kind` is "probs", "logits" or
    "ranking". One column of binary scores needs `threshold` or `score_kind`; each implies the other.

    `mean` and `std` undo the pictures' normalisation, and `layout` ("CHW" or "HWC") settles an ambiguous
    shape. An existing run is refused unless `overwrite` is set. It then stays whole until the new one has
    predictions on disk, and card.yaml, reports and edited files are kept.

    Under torchrun every rank makes a writer for the same `path`. Pass ``distributed=False`` if this process
    alone writes the run. The run counts as complete once `close` is called, or the `with` block ends well.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        classes: Any = None,
        *,
        task: str | None = None,
        score_kind: str | None = None,
        threshold: float | None = None,
        name: str | None = None,
        dataset: str | None = None,
        mean: Any = None,
        std: Any = None,
        layout: str | None = None,
        overwrite: bool = False,
        distributed: bool = True,
    ) -> None:
        self.path = Path(path).expanduser().resolve()
        self._problem = Problem.declared(classes, task, score_kind, threshold)
        self._album = Album(self.path, Style(mean, std, layout))
        self._facts = _jsonable({"name": name, "dataset": dataset})
        self._classes = None if classes is None else list(map(batch.visible, self._problem.classes.labels))
        self._history: dict[float, dict[str, float]] = {}
        self._shown: Range | None = None  # black and white, for pixels that came without a scale
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None
        self._opened, self._stopped = time.monotonic(), False
        self._process: int | None = None  # the only one that may write
        if not is_worker_starting():
            self._open(find_team() if distributed else Team(), overwrite)

    def _open(self, team: Team, overwrite: bool) -> None:
        with self._writing():
            self._claim = Claim(self.path, team, self._about(self._facts), overwrite)
        self._predictions = Parts(self._claim, layout.PREDICTIONS, layout.EARLIER)
        self._references = Parts(self._claim, layout.REFERENCES, None)
        self._process = os.getpid()
        atexit.register(self._flush_quietly)

    @_not_repeated_by_workers
    def log(
        self,
        predicted: Any,
        target: Any,
        *,
        split: str = "test",
        ids: Any = None,
        images: Any = None,
        paths: Any = None,
        embeddings: Any = None,
        metadata: Any = None,
    ) -> None:
        """Add N rows, or a single one. Everything is copied; a bad batch raises `InputError` and adds nothing.

        `predicted` is (N, K) scores, N labels, N binary scores or N regression values, and `target` N labels,
        one-hot rows or values. `images` is (N, C, H, W), (N, H, W, C) or (N, H, W) numbers, or a list of
        arrays, Pillow images or encoded files; `paths` names picture files. `embeddings` is (N, D), and
        `metadata` maps column names to N values, or to one for all the rows.
        """
        labels = self._problem.classes.labels
        predicted, target = to_numpy(predicted, labels), to_numpy(target, labels)
        with self._using(split):
            if not predicted.size and not target.size:
                return
            problem, columns = self._problem.outcome(predicted, target)
            n, shown = len(columns["target"]), None
            if ids is not None:
                columns["id"] = batch.id_column(ids, n)
            if images is not None or paths is not None:
                columns["image"], shown = self._album.column(images, paths, n, self._shown)
            if embeddings is not None:
                columns["embedding"] = batch.embedding_column(embeddings, n)
            if metadata is not None:
                columns |= batch.metadata_columns(metadata, n)
            self._add(self._predictions, split, problem, columns, shown)

    @_not_repeated_by_workers
    def log_reference(
        self, target: Any, *, split: str = "train", images: Any = None, paths: Any = None, ids: Any = None
    ) -> None:
        """Add rows that have no predictions, batch by batch, for class counts and the search for leaks.

        Only a fingerprint of each picture is kept. Files in `paths` are read now, unless `images` is given.
        """
        target = to_numpy(target, self._problem.classes.labels)
        with self._using(split):
            if not target.size:
                return
            problem, columns = self._problem.truth(target)
            n, shown = len(columns["target"]), None
            if ids is not None:
                columns["id"] = batch.id_column(ids, n)
            if images is not None or paths is not None:
                # Through the stored form, so that a picture gets the fingerprint that it would in a report.
                column, shown = self._album.column(images, paths, n, self._shown)
                prints = survey(Pictures(ColumnStore(column, self.path))).hashes
                kind = pa.binary(prints.shape[1])
                columns["fingerprint"] = pa.Array.from_buffers(kind, n, [None, pa.py_buffer(prints)])
            self._add(self._references, split, problem, columns, shown)

    def _add(self, parts: Parts, split: str, problem: Problem, columns: Columns, shown: Range | None) -> None:
        # Flushing comes first so that, if the disk is full, this batch can be logged again.
        if self._predictions.size + self._references.size >= FLUSH_BYTES:
            self._flush(wait=False)
        parts.add(split, columns, shown)
        self._problem, self._shown = problem, shown or self._shown
        if self._timer is None:
            wait = np.clip((time.monotonic() - self._opened) / 10, *FLUSH_SECONDS)
            self._timer = threading.Timer(float(wait), self._flush_quietly)
            self._timer.daemon = True
            self._timer.start()

    @_not_repeated_by_workers
    def log_epoch(self, epoch: float | None = None, **values: Any) -> None:
        """Add numbers such as `train_loss` and `val_accuracy` to history.csv; `epoch` defaults to the next.

        This also ends the passes under way: a split that is logged after it starts again, and reports use its
        last pass. So call it on every rank, though only rank 0's numbers are kept.
        """
        with self._using():
            epoch = max(self._history, default=0) + 1 if epoch is None else _number("epoch", epoch)
            if not math.isfinite(epoch):
                raise InputError(f"epoch must be a finite number, got {epoch}.")
            row = {name: _number(name, value) for name, value in values.items() if value is not None}
            earlier = self._history.get(epoch, {})
            if repeated := sorted(row.keys() & earlier.keys()):
                raise InputError(
                    f"Epoch {epoch:g} already has {listing(repeated)}. Call log_epoch once an epoch, outside "
                    "the loop over batches, and keep counting epochs from one phase of training to the next."
                )
            history = self._history | {epoch: earlier | row}
            self.flush()
            self._save_history(history)
            self._history = history
            self._predictions.end_passes()
            self._references.end_passes()

    def _save_history(self, history: dict[float, dict[str, float]]) -> None:
        text = io.StringIO()
        names = dict.fromkeys(name for row in history.values() for name in row)
        table = csv.DictWriter(text, ["epoch", *names], lineterminator="\n")
        table.writeheader()
        table.writerows({"epoch": f"{epoch:.15g}", **history[epoch]} for epoch in sorted(history))
        self._save(layout.HISTORY, text.getvalue().encode())

    @_not_repeated_by_workers
    def describe(self, **facts: Any) -> None:
        """Merge facts such as `model`, `seed` or `settings` into run.json. Only rank 0's are kept."""
        with self._using():
            if declared := [name for name in facts if name in _DECLARED]:
                raise InputError(f"describe cannot change {listing(declared)}, which RunWriter(...) settles.")
            merged = dict(self._facts)
            for name, value in _jsonable(facts).items():
                both = isinstance(value, dict) and isinstance(merged.get(name), dict)
                merged[name] = merged[name] | value if both else value
            self._claim.check_owner()
            self._save(layout.ABOUT, self._about(merged))
            self._facts = merged

    def _about(self, facts: dict[str, Any]) -> bytes:
        problem = self._problem
        positive = (
            distinct_names(self._classes)[1] if self._classes and problem.threshold is not None else None
        )
        declared = (self._classes, problem.task, problem.score_kind, problem.threshold, positive)
        about = dict(zip(_DECLARED, (layout.FORMAT_VERSION, *declared), strict=True))
        return layout.encode_json(
            {name: value for name, value in (about | facts).items() if value is not None}
        )

    def _save(self, name: str, content: bytes) -> None:
        """Write run.json or history.csv, which rank 0 alone keeps."""
        claim = self._claim
        if claim.team.rank == 0 and claim.status.digests.get(name) != digest(content):
            keep_if_edited(claim.folder, [claim.folder / name], [claim.status])
            write_atomic(claim.folder / name, content)
            claim.status.digests[name] = digest(content)
            claim.save_status()

    @_not_repeated_by_workers
    def flush(self) -> None:
        """Write the rows that are waiting. This happens by itself every 32 MB and every few seconds."""
        with self._using():
            self._flush(wait=True)

    def _flush(self, wait: bool) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        claim = self._claim
        claim.check_owner()
        self._save(layout.ABOUT, self._about(self._facts))
        if self._shown and claim.status.pixel_range != list(self._shown):
            claim.save_status(pixel_range=list(self._shown))
        for parts in (self._predictions, self._references):
            parts.flush(wait or claim.waiting)
        if claim.waiting and self._predictions.written:
            claim.replace_old_run()

    def _flush_quietly(self) -> None:
        """From the timer, or at exit. Rows that cannot be written stay held, and the next flush says why."""
        with suppress(OSError, InputError):
            self.flush()

    def close(self) -> None:
        """Write what is left and mark the run complete. After an `OSError`, it can be called again."""
        self._stop(closed=True)

    def _stop(self, closed: bool) -> None:
        if os.getpid() != self._process:  # a worker's copy has nothing of its own to write
            return
        with self._lock, self._writing():
            if self._stopped:
                return
            self.flush()
            if self._claim.waiting and closed and self._claim.team.ranks > 1:
                self._claim.replace_old_run()  # a rank's share may be empty, and the run needs its record
            parts = self._predictions.sizes() | self._references.sizes()
            self._claim.save_status(closed=closed, owner="", parts=parts)
            self._stopped = True
            atexit.unregister(self._flush_quietly)
            if self._claim.waiting:
                self._leave_old_run(closed)

    def _leave_old_run(self, closed: bool) -> None:
        """End without predictions. Whatever else was logged stays in the hidden folder."""
        note = f"No predictions were logged, so the earlier run in {self.path} was kept."
        if self._history or self._references.written:
            note += f" What was logged is in {self._claim.folder}."
        else:
            shutil.rmtree(self._claim.folder)
        if closed:
            warn_user(note)

    def __enter__(self) -> RunWriter:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is None:
            self.close()
        else:
            with suppress(OSError, InputError):  # the first error is the one to see
                self._stop(closed=False)

    @contextmanager
    def _using(self, split: Any = "test") -> Iterator[None]:
        if not (isinstance(split, str) and split.strip() and len(layout.Part(split, 0, 0, 0).name) <= 160):
            raise InputError(f"split must be a short name, such as 'val' or 'test', got {split!r:.60}.")
        if os.getpid() != self._process:
            raise InputError(
                "This RunWriter belongs to another process, and rows logged in this worker would be lost. "
                "Return the worker's outputs, and log them in the process that made the writer."
            )
        with self._lock, self._writing():
            if self._stopped:
                raise InputError("This RunWriter is closed. Log inside its `with` block.")
            yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno is None or isinstance(error.__cause__, OSError):  # not the disk's, or told already
                raise
            raise OSError(
                error.errno,
                f"Could not write the run in {self.path}: {error.strerror}. What was written before is intact. "
                "Free some space or choose a folder that can be written.",
            ) from error


def _number(name: str, value: Any) -> float:
    array = to_numpy(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(f"log_epoch takes single numbers, but {name} is {value!r:.60}.")
    return float(array.item())


def _jsonable(value: Any) -> Any:
    """Plain JSON values. NaN becomes null, and an object of any other kind its text."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)
