"""Save an evaluation as a run directory.

with RunWriter("runs/mine", classes=names) as run:
    for images, labels in test_loader:
        run.log(model(images), labels, images=images)
"""

import atexit
import math
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import wraps
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError, listing, warn_user
from evalkit.files import write_atomic
from evalkit.metrics.arrays import never_compiled, to_numpy
from evalkit.metrics.classes import distinct_names
from evalkit.runs import layout
from evalkit.runs.images.pictures import Pictures
from evalkit.runs.images.pixels import Range, Style
from evalkit.runs.images.stores import ColumnStore
from evalkit.runs.images.survey import survey
from evalkit.writing import batch
from evalkit.writing.batch import Columns, Problem
from evalkit.writing.claim import RunClaim
from evalkit.writing.history import History
from evalkit.writing.parts import Parts
from evalkit.writing.pictures import PictureEncoder
from evalkit.writing.processes import Team, confirm_team, find_team, is_worker_starting
from evalkit.writing.resume import ids_by_part

FLUSH_BYTES = 1 << 25
# Rows wait for a tenth of the run's age, within these bounds, so a long run does not make countless parts.
FLUSH_SECONDS = (2.0, 60.0)
# history.csv is written whole. Past this many epochs, those that come in quick succession are saved together.
SHORT_HISTORY = 100
HISTORY_SECONDS = 2.0


_SETTINGS = ("classes", "task", "score_kind", "threshold", "group")  # that a resumed run cannot change


class _PicklingRefused(InputError, TypeError):
    """A TypeError too, since libraries catch that to find out whether an object can be pickled."""


def _not_repeated_by_workers[**P](method: Callable[P, None]) -> Callable[P, None]:
    """Each DataLoader worker runs the top of the script again, whose calls the main process has made already."""

    @wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        if not is_worker_starting():
            method(*args, **kwargs)

    return guarded


class RunWriter:
    """Streams predictions, with their ids and pictures, to a directory that `evalkit report` reads.

    `classes` is a count, or the labels in score-column order. `task` is "classification", "multilabel" or
    "regression"; left out, fractional targets in the first batch mean regression. A multi-label run takes (N, K)
    scores or decisions beside (N, K) targets of 0, 1, or -1 for unknown. `score_kind` is "probs", "logits" or
    "ranking". One column of binary scores needs `threshold` or `score_kind`; each implies the other.
    `group` names a metadata column, such as "patient": rows that share its value are one sampling unit.

    `mean` and `std` undo the pictures' normalisation, and `layout` ("CHW" or "HWC") settles an ambiguous
    shape. An existing run is refused unless `overwrite` is set. It then stays whole until the new one has
    predictions on disk, and card.yaml, reports and edited files are kept. With `resume`, an existing run is
    carried on instead: an epoch or an id that is logged again replaces the old one. See `logged_ids`.

    Under torchrun, Lightning's DDP or srun, every rank makes a writer for the same `path`. Pass
    ``distributed=False`` if this process alone writes the run. The run counts as complete once `close` is
    called, or the `with` block ends well.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        classes: Any = None,
        *,
        task: str | None = None,
        score_kind: str | None = None,
        threshold: float | None = None,
        group: str | None = None,
        name: str | None = None,
        dataset: str | None = None,
        mean: Any = None,
        std: Any = None,
        layout: str | None = None,
        overwrite: bool = False,
        resume: bool = False,
        distributed: bool = True,
    ) -> None:
        if overwrite and resume:
            raise InputError("overwrite replaces a run and resume carries it on. Pass only one of them.")
        self.path = Path(path).expanduser().resolve()
        self._problem = Problem.declared(classes, task, score_kind, threshold)
        self._group = batch.checked_group(group)
        self._pictures = PictureEncoder(self.path, Style(mean, std, layout))
        self._facts = _jsonable({"name": name, "dataset": dataset})
        self._classes = None if classes is None else list(map(batch.visible, self._problem.classes.labels))
        self._history = History()
        self._history_changed = False  # since it was last saved
        self._history_saved_at = -math.inf
        self._shown: Range | None = None  # black and white, for pixels that came without a scale
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None
        self._opened, self._stopped = time.monotonic(), False
        self._process: int | None = None  # the only one that may write
        if not is_worker_starting():
            self._open(find_team() if distributed else Team(), overwrite, resume)

    def _open(self, team: Team, overwrite: bool, resume: bool) -> None:
        load = self._load_records if resume else None
        with self._writing():
            self._claim = RunClaim(self.path, team, self._about(self._facts), overwrite, load)
        if pixel_range := self._claim.status.pixel_range:
            self._shown = pixel_range[0], pixel_range[1]
        self._predictions = Parts(self._claim, layout.PREDICTIONS, layout.EARLIER, distinct_ids=True)
        self._references = Parts(self._claim, layout.REFERENCES, None, distinct_ids=False)
        self._process = os.getpid()
        atexit.register(self._flush_quietly)

    def _load_records(self) -> None:
        """Take over the settings, facts and history of the run that is being resumed."""
        about_file, history_file = self.path / layout.ABOUT, self.path / layout.HISTORY
        about = layout.read_json(about_file) if about_file.exists() else {}
        if about.get("format_version", 1) not in range(1, layout.FORMAT_VERSION + 1):
            raise InputError(f"The run in {self.path} has a newer format. Upgrade evalkit to resume it.")
        stored = about | {"group": layout.declared_group(about)}
        has_rows = any(layout.parts_in(self.path / folder) for folder in layout.PART_FOLDERS)
        settings = {}
        for name in _SETTINGS:
            given, old = self._declared().get(name), stored.get(name)
            if given not in (None, old) and (old is not None or has_rows):
                raise InputError(
                    f"The run in {self.path} has {name}={old!r:.80}, so it cannot be resumed with "
                    f"{name}={given!r:.80}. Pass the same settings, or start again with overwrite=True."
                )
            settings[name] = old if given is None else given
        self._group = settings.pop("group")
        # Declared classes are kept as they were given, since run.json has blank names in quotes.
        classes = self._problem.classes.labels if self._classes else settings["classes"]
        self._problem, self._classes = (
            Problem.declared(**settings | {"classes": classes}),
            settings["classes"],
        )
        facts = {name: value for name, value in about.items() if name not in self._declared()}
        self._facts = facts | {name: value for name, value in self._facts.items() if value is not None}
        if history_file.exists():
            self._history.load(history_file)

    def logged_ids(self, split: str = "test") -> set[int | str]:
        """The ids that the earlier job logged in a pass over `split` which it left open, on any rank.

        After ``resume=True``, rows with these ids can be skipped. The set is empty if there is no such pass.
        """
        with self._using(split):
            ids = ids_by_part(self.path, self._claim.open_parts(split))
            if ids:
                self._claim.continue_pass(split)
            return {one for column in ids.values() for one in column.to_pylist()}

    def __getstate__(self) -> dict[str, Any]:
        """A new worker gets a copy that cannot write, so that a data set which holds a writer still loads."""
        if get_spawning_popen() is None:
            raise _PicklingRefused(
                "A RunWriter cannot be pickled or copied, since rows logged to the copy would be lost. Keep it "
                "out of what is saved or sent to other processes, and log their outputs in this one."
            )
        return {"path": self.path, "_process": None}

    @never_compiled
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
        weight: Any = None,
        text: Any = None,
    ) -> None:
        """Add N rows, or a single one. Everything is copied; a bad batch raises `InputError` and adds nothing.

        `predicted` is (N, K) scores, N labels, N binary scores or N regression values, and `target` N labels,
        one-hot rows or values. `images` is (N, C, H, W), (N, H, W, C) or (N, H, W) numbers, or a list of
        arrays, Pillow images or encoded files; `paths` names picture files. `embeddings` is (N, D), and
        `metadata` maps column names to N values, or to one for all the rows. `ids` are N integers or strings,
        none of which may come twice in a pass over the split: see `end_pass`. `weight` is N finite numbers
        of 0 or more, or one for all the rows, and `text` is N strings: what the model read.
        """
        with self._using(split):
            labels = self._problem.classes.labels
            predicted, target = to_numpy(predicted, labels), to_numpy(target, labels)
            if not predicted.size and not target.size:
                return
            problem, columns = self._problem.outcome(predicted, target)
            n, shown = len(columns["target"]), None
            if ids is not None:
                columns["id"] = batch.id_column(ids, n)
            if images is not None or paths is not None:
                columns["image"], shown = self._pictures.column(images, paths, n, self._shown)
            if embeddings is not None:
                columns["embedding"] = batch.embedding_column(embeddings, n)
            columns |= batch.context_columns(n, metadata, weight, text, self._group)
            self._add(self._predictions, split, problem, columns, shown)

    @_not_repeated_by_workers
    def log_reference(
        self,
        target: Any,
        *,
        split: str = "train",
        images: Any = None,
        paths: Any = None,
        ids: Any = None,
        metadata: Any = None,
    ) -> None:
        """Add rows that have no predictions, batch by batch, for class counts and the search for leaks.

        Only the path and a coarse sketch of each picture are kept.
        Files in `paths` are read now, unless `images` is given. Give the run's group column in `metadata`
        to have groups that are in the test split too reported.
        """
        with self._using(split):
            target = to_numpy(target, self._problem.classes.labels)
            if not target.size:
                return
            problem, columns = self._problem.truth(target)
            n, shown = len(columns["target"]), None
            if ids is not None:
                columns["id"] = batch.id_column(ids, n)
            if images is not None or paths is not None:
                # Through the stored form, so that a picture gets the fingerprint that it would in a report.
                column, shown = self._pictures.column(images, paths, n, self._shown)
                found = survey(Pictures(ColumnStore(column, self.path)))
                if paths is not None:
                    columns["path"] = self._pictures.paths(paths, n)
                assert found.sketches is not None
                for name, values in (("fingerprint", found.hashes), ("sketch", found.sketches)):
                    kind = pa.binary(values[0].size)
                    columns[name] = pa.Array.from_buffers(kind, n, [None, pa.py_buffer(values)])
            if metadata is not None:
                columns |= batch.reference_metadata(metadata, n)
            self._add(self._references, split, problem, columns, shown)

    def _add(self, parts: Parts, split: str, problem: Problem, columns: Columns, shown: Range | None) -> None:
        # Flushing comes first so that, if the disk is full, this batch can be logged again.
        if self._predictions.size + self._references.size >= FLUSH_BYTES:
            self._flush(wait=False)
        parts.add(split, columns, shown)
        self._problem, self._shown = problem, shown or self._shown
        self._flush_soon()

    def _flush_soon(self) -> None:
        if self._timer is None:
            wait = np.clip((time.monotonic() - self._opened) / 10, *FLUSH_SECONDS)
            self._timer = threading.Timer(float(wait), self._flush_quietly)
            self._timer.daemon = True
            self._timer.start()

    @_not_repeated_by_workers
    def end_pass(self) -> None:
        """End the passes under way: a split that is logged after this starts again, and may repeat its ids.

        Reports use each split's last pass. Call this on every rank. Where no rows were logged, it does nothing.
        """
        with self._using():
            self._flush(wait=True)
            self._references.end_passes()
            if (ended := self._predictions.end_passes()) != self._claim.status.ended:
                self._claim.save_status(ended=ended)

    @_not_repeated_by_workers
    def log_epoch(self, epoch: float | None = None, **values: Any) -> None:
        """Add numbers such as `train_loss` and `val_accuracy` to history.csv; `epoch` defaults to the next.

        This also calls `end_pass`. So call it on every rank, though only rank 0's numbers are kept.
        """
        with self._using():
            epoch, row = self._history.check(epoch, values)
            self.end_pass()
            self._history.add(epoch, row)
            self._history_changed = True
            is_due = time.monotonic() - self._history_saved_at >= HISTORY_SECONDS
            if is_due or len(self._history) <= SHORT_HISTORY:
                with suppress(OSError):  # the epoch is held, and a later flush saves it or says why not
                    self._save_history()
            if self._history_changed:
                self._flush_soon()

    def _save_history(self) -> None:
        if self._history_changed:
            self._history_saved_at = time.monotonic()
            self._history_changed = not self._try_to_save(layout.HISTORY, self._history.to_csv())

    def _try_to_save(self, name: str, content: bytes) -> bool:
        """False if the file is locked, as it is on Windows while another program has it open."""
        try:
            self._claim.save_record(name, content)
        except PermissionError:
            return False
        return True

    @_not_repeated_by_workers
    def describe(self, **facts: Any) -> None:
        """Merge facts such as `model`, `seed` or `settings` into run.json. Only rank 0's are kept."""
        with self._using():
            if declared := [name for name in facts if name in self._declared()]:
                raise InputError(f"describe cannot change {listing(declared)}, which RunWriter(...) settles.")
            merged = dict(self._facts)
            for name, value in _jsonable(facts).items():
                both = isinstance(value, dict) and isinstance(merged.get(name), dict)
                merged[name] = merged[name] | value if both else value
            self._claim.check_owner()
            self._try_to_save(layout.ABOUT, self._about(merged))
            self._facts = merged

    def _declared(self) -> dict[str, Any]:
        """The keys of run.json that say how to read the rows."""
        problem = self._problem
        is_binary = problem.task == "classification" and problem.threshold is not None
        positive = distinct_names(self._classes)[1] if self._classes and is_binary else None
        version = layout.version_for(problem.task, self._group)
        declared = {
            "format_version": version,
            "classes": self._classes,
            "task": problem.task,
            "score_kind": problem.score_kind,
            "threshold": problem.threshold,
            "positive": positive,
        }
        return declared | {"group": self._group} if version > 1 else declared

    def _about(self, facts: dict[str, Any]) -> bytes:
        about = self._declared() | facts
        return layout.encode_json({name: value for name, value in about.items() if value is not None})

    @_not_repeated_by_workers
    def flush(self) -> None:
        """Write the rows that are waiting. This happens by itself every 32 MB and every few seconds."""
        with self._using():
            self._cancel_timer()
            self._flush(wait=True)
            self._save_history()

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _flush(self, wait: bool) -> None:
        if not self._history_changed:
            self._cancel_timer()
        claim = self._claim
        claim.check_owner()
        self._try_to_save(layout.ABOUT, self._about(self._facts))
        if self._shown and claim.status.pixel_range != list(self._shown):
            claim.save_status(pixel_range=list(self._shown))
        for parts in (self._predictions, self._references):
            parts.flush(wait or claim.waiting)
        if claim.waiting and self._predictions.written:
            with suppress(PermissionError):  # a file of the old run is open: the next flush tries again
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
            if closed and self._history.drop_abandoned():
                self._history_changed = True
            self.flush()
            # One rank's share may be empty, and the run still needs its record.
            is_needed = closed and self._claim.status.ranks > 1
            if self._claim.waiting and (self._predictions.written or is_needed):
                self._claim.replace_old_run()
            self._save_last_records()
            self._claim.release(closed, self._predictions.sizes() | self._references.sizes())
            self._stopped = True
            atexit.unregister(self._flush_quietly)
            if self._claim.waiting:
                self._leave_old_run(closed)

    def _save_last_records(self) -> None:
        """What cannot go into a locked file goes beside it, so that the run can still be closed."""
        records = {layout.ABOUT: self._about(self._facts)}
        if self._history_changed:
            records[layout.HISTORY] = self._history.to_csv()
        for name, content in records.items():
            if not self._try_to_save(name, content):
                locked = self._claim.folder / name
                spare = locked.with_stem(f"{locked.stem}.new")
                write_atomic(spare, content)
                warn_user(
                    f"{locked} is open in another program, so its latest version was saved as {spare.name}. "
                    f"Close it, and rename {spare.name} to {name}."
                )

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
                "Return the worker's outputs, and log them in the process that made the writer. If the workers are "
                "ranks, as under torch.multiprocessing.spawn or ddp_spawn, make and close a writer in each once "
                "its process group has started (in Lightning, in hooks such as on_test_start and on_test_end)."
            )
        with self._lock, self._writing():
            if self._stopped:
                raise InputError("This RunWriter is closed. Log inside its `with` block.")
            team = self._claim.team
            if not team.certain and (confirmed := confirm_team(team)) != team:
                self._claim.join(confirmed)
            yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno is None or isinstance(error.__cause__, OSError):  # not the disk's, or told already
                raise
            remedy = "Free some space or choose a folder that can be written."
            if isinstance(error, PermissionError):
                remedy = "Close any program that has its files open, or choose a folder that can be written."
            raise OSError(
                error.errno,
                f"Could not write the run in {self.path}: {error.strerror}. What was written before is intact. "
                + remedy,
            ) from error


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
