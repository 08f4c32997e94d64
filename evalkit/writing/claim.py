"""Take a directory for a new run or a resumed one, alone or as one of several ranks.

Ranks never wait on each other through `torch.distributed`, which would hang if only some of them made a
writer. They take turns under a lock in the directory, and know each other by a token of their launch.
"""

import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import SoftFileLock, Timeout

from evalkit.errors import InputError, listing, warn_user
from evalkit.files import digest, set_aside, write_atomic
from evalkit.runs import layout
from evalkit.runs.layout import Part, Status
from evalkit.writing import resume
from evalkit.writing.part_files import part_sizes
from evalkit.writing.processes import Team
from evalkit.writing.resume import ResumePoint

PATIENCE = 60.0  # seconds to wait for the lock


class RunClaim:
    """One rank's hold on a run directory.

    Its files go to `folder`. That is the run itself, unless a run is there to be replaced: then it is a
    hidden folder inside it, until `replace_old_run` is called. Raises `InputError` if the run is taken
    and `overwrite` is not set. With `load`, such a run is resumed: `load` is called first, while no other rank
    can change the run, and may refuse it.
    """

    def __init__(
        self, run: Path, team: Team, about: bytes, overwrite: bool, load: Callable[[], None] | None = None
    ) -> None:
        self.run, self.team = run, team
        self.folder = run / f"{resume.INCOMING}{team.rank:04}"
        self.status = Status(team.ranks if team.certain else 1, team.launch, owner=secrets.token_hex(8))
        self.status.digests[layout.ABOUT] = digest(about)
        self.resume_point = ResumePoint()
        run.mkdir(parents=True, exist_ok=True)
        with self._locked():
            if load is not None and self._try_to_resume(load):
                return
            taken = self._is_taken(_statuses(run))
            if taken and not overwrite:
                raise InputError(
                    f"{run} already holds a run. Choose another folder, or pass overwrite=True to replace "
                    "its predictions and history; card.yaml and reports are kept. To carry on a run that a "
                    "RunWriter started, pass resume=True."
                )
            shutil.rmtree(self.folder, ignore_errors=True)
            (self.folder / layout.STATUS).mkdir(parents=True)
            write_atomic(self.folder / layout.ABOUT, about)
            self.save_status()
            if not taken:
                self._move_in()

    def _try_to_resume(self, load: Callable[[], None]) -> bool:
        """Take over an earlier job's run, or join the rank that has. False if there is none to resume."""
        resume.finish_replacing(self.run)
        found = layout.read_statuses(self.run)
        is_first = not self._is_joining(found) or self.team.rank in found
        if not found or not (is_first or any(status.resumed for status in found.values())):
            return False
        load()
        if is_first:
            resume.check_parts(self.run, found)
            resume.carry_over(self.run, found)
        point = ResumePoint.of(self.run, found) if is_first else ResumePoint.recorded_in(found.values())
        self.folder, self.resume_point = self.run, point
        records = filter(Path.exists, (self.run / layout.ABOUT, self.run / layout.HISTORY))
        ranges = [status.pixel_range for status in found.values() if status.pixel_range]
        is_shared = self.team.certain or any(status.ranks > 1 for status in found.values())
        self.save_status(
            ranks=self.team.ranks if is_shared or not is_first else 1,
            digests={path.name: digest(path.read_bytes()) for path in records},
            pixel_range=[min(low for low, _ in ranges), max(high for _, high in ranges)] if ranges else None,
            ended=point.ended,
            resumed=asdict(point),
        )
        if is_first:
            for rank in found.keys() - {self.team.rank}:
                layout.status_path(self.run, rank).unlink()
            _remove_scratch(self.run)
        return True

    def open_parts(self, split: str) -> list[Part]:
        """The parts of a pass that the earlier job left open, unless this writer has ended it since."""
        turn = self.resume_point.last_pass(split)
        return resume.parts_of_pass(self.run, split, turn) if self.status.ended.get(split, 0) < turn else []

    def continue_pass(self, split: str) -> None:
        """Record that the rows of `open_parts` still count, unless they are logged again."""
        if split not in self.status.continued:
            self.check_owner()
            self.save_status(continued=[*self.status.continued, split])

    def release(self, closed: bool, parts: dict[str, int]) -> None:
        """Record that this rank has stopped. The last rank of a resumed run also answers for the old rows."""
        if not self.status.resumed:
            self.save_status(closed=closed, owner="", parts=parts)
            return
        with self._locked():
            statuses = layout.read_statuses(self.run) | {self.team.rank: replace(self.status, owner="")}
            cut_short = []
            if resume.have_all_stopped(statuses):
                resume.carry_over(self.run, statuses)
                cut_short = resume.still_cut_short(self.run, statuses)
                folders = (self.run / layout.PREDICTIONS, self.run / layout.REFERENCES)
                parts = part_sizes(path for folder in folders for path in layout.parts_in(folder).values())
            self.save_status(closed=closed and not cut_short, owner="", parts=parts)
        if closed and cut_short:
            warn_user(
                f"The run in {self.run} stays incomplete: the earlier job stopped in a pass over "
                f"{listing(map(repr, cut_short))}, which was not logged again. Resume the run and log that "
                "split, or the rows of it that are not in logged_ids()."
            )

    @property
    def waiting(self) -> bool:
        """Whether the old run is still in place."""
        return self.folder != self.run

    @property
    def keeps_records(self) -> bool:
        """Whether this rank writes run.json and history.csv: rank 0, or a task that has the run to itself."""
        if self.team.rank == 0:
            return True
        return not self.team.certain and len(list(self.folder.glob(f"{layout.STATUS}/rank-*.json"))) == 1

    def join(self, team: Team) -> None:
        """Record that this process has turned out to be one of `team`."""
        self.check_owner()
        self.save_status(ranks=team.ranks, launch=team.launch)
        self.team = team

    def save_record(self, name: str, content: bytes) -> None:
        """Write run.json or history.csv, if it has changed and is this rank's to keep."""
        if self.status.digests.get(name) != digest(content) and self.keeps_records:
            keep_if_edited(self.folder, [self.folder / name], [self.status])
            write_atomic(self.folder / name, content)
            self.status.digests[name] = digest(content)
            self.save_status()

    def save_status(self, **changes: Any) -> None:
        """Write the status with these changes, and keep them if that succeeds."""
        status = replace(self.status, **changes)
        write_atomic(layout.status_path(self.folder, self.team.rank), status.encoded())
        self.status = status

    def check_owner(self) -> None:
        """Stop a writer whose run was overwritten, since its parts would pass for the newer writer's."""
        path = layout.status_path(self.folder, self.team.rank)
        if not path.exists() or layout.read_json(path).get("owner") != self.status.owner:
            raise InputError(
                f"The run in {self.run} was deleted or overwritten while this RunWriter had it open. "
                "Give each writer a folder of its own."
            )

    def replace_old_run(self) -> None:
        """Put what this rank has written in the old run's place."""
        with self._locked():
            self.check_owner()
            self._move_in()

    def _move_in(self) -> None:
        found, rank = _statuses(self.run), self.team.rank
        joining = self._is_joining(found)
        if joining:
            self.save_status(attempt=self._attempt(self._own_job(found)), ranks=self.team.ranks)
        parts = [
            path for name in layout.PART_FOLDERS for path in layout.parts_in(self.folder / name).values()
        ]
        status = layout.status_path(self.folder, rank)
        # Rank 0 keeps run.json and the history. Until it comes, the first rank's run.json stands in.
        shared = (
            [self.folder / layout.ABOUT, self.folder / layout.HISTORY] if rank == 0 or not joining else []
        )
        takes_over_records = joining and rank == 0 and not self.team.certain
        if self._is_taken(found) or takes_over_records:
            _clear(self.run, found, rank if joining else None)
        for path in filter(Path.exists, [status, *shared, *parts]):
            place = self.run / path.relative_to(self.folder)
            place.parent.mkdir(exist_ok=True)
            if path in shared:
                keep_if_edited(self.run, [place], found.values())
            path.replace(place)
        incoming, self.folder = self.folder, self.run
        shutil.rmtree(incoming, ignore_errors=True)

    def _attempt(self, job: dict[int, Status]) -> int:
        """A rank that opens the run again starts a new attempt, unless another has started it already."""
        latest = max((status.attempt for status in job.values()), default=1)
        if self.team.rank in job:
            return max(job[self.team.rank].attempt + 1, latest)
        return latest if self.team.restarted else 1

    def _own_job(self, found: dict[int, Status]) -> dict[int, Status]:
        """Those of the records that this very job wrote."""
        launch = self.team.launch
        return {rank: status for rank, status in found.items() if launch and status.launch == launch}

    def _is_joining(self, found: dict[int, Status]) -> bool:
        """Whether this job has opened the run, counting a rank 0 that does not yet know of the others."""
        if job := self._own_job(found):
            return self.team.certain or job.keys() != {self.team.rank}
        is_open = found.keys() == {0} and found[0].ranks == 1 and bool(found[0].owner)
        if not (self.team.started_by_rank_0 and is_open):
            return False
        point = ResumePoint.recorded_in(found.values())
        return all(
            part.turn <= point.last_pass(part.split)
            for part in layout.parts_in(self.run / layout.PREDICTIONS)
        )

    def _is_taken(self, found: dict[int, Status]) -> bool:
        if self._is_joining(found):
            return self.team.rank in found
        return bool(found or _foreign(self.run))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # A soft lock is a file that is made atomically, which holds between nodes on any network file system.
        lock = SoftFileLock(self.run / f".opening{self.team.launch}", timeout=PATIENCE, poll_interval=0.01)
        try:
            with lock:
                yield
        except Timeout:
            raise InputError(
                f"Another process is opening this run. If none is, delete {lock.lock_file}."
            ) from None


def _statuses(run: Path) -> dict[int, Status]:
    try:
        return layout.read_statuses(run)
    except InputError:  # a damaged run can be replaced like any other
        return {0: Status()}


def _foreign(run: Path) -> list[Path]:
    """What makes this folder a run, supposing that no RunWriter has left its status."""
    about = [run / layout.ABOUT] if (run / layout.ABOUT).exists() else []
    return [*about, *layout.loose_files(run), *layout.parts_in(run / layout.PREDICTIONS).values()]


def _clear(run: Path, statuses: dict[int, Status], rank: int | None) -> None:
    """Delete what one rank wrote, or all of them. What others wrote or edited is only moved aside."""
    shared = [run / layout.ABOUT, run / layout.HISTORY]
    if not statuses:
        set_aside(run, sorted({*_foreign(run), *filter(Path.exists, shared)}))
    elif rank in (None, 0):
        keep_if_edited(run, shared, statuses.values())
        for path in reversed(shared):  # first, so that if one is locked the old predictions are still whole
            path.unlink(missing_ok=True)
        (run / layout.EXAMINATION).unlink(missing_ok=True)
    for folder in layout.PART_FOLDERS:
        for part, path in layout.parts_in(run / folder).items():
            if rank in (None, part.rank):
                path.unlink()
    if rank is None:
        _remove_scratch(run)
        for path in run.glob(f"{layout.STATUS}/rank-*.json"):
            path.unlink()


def _remove_scratch(run: Path) -> None:
    """Delete the parts that a kill left half-written."""
    for folder in layout.PART_FOLDERS:
        for path in (run / folder).glob(".part-*.partial"):
            path.unlink()


def keep_if_edited(run: Path, files: list[Path], statuses: Iterable[Status]) -> None:
    """Move aside those of `files` that are not as one of these writers left them."""
    written = {item for status in statuses for item in status.digests.items()}
    present = filter(Path.exists, files)
    if edited := [file for file in present if (file.name, digest(file.read_bytes())) not in written]:
        set_aside(run, edited)
