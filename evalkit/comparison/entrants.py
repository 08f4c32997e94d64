"""What is compared: one run, or the seeds of one recipe."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from evalkit.analysis.privacy import public
from evalkit.errors import InputError
from evalkit.reading.tables import formats
from evalkit.runs import arrow, layout
from evalkit.runs.paths import last_steps
from evalkit.runs.run import Run

SEED_FILES = (
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".npz",
)  # Parquet files in one folder are the parts of one run
MOST_STEPS = 3  # of a path, in a name


@dataclass(frozen=True)
class Entrant:
    name: str
    seeds: tuple[Run, ...]
    is_recipe: bool = False  # whether its runs stand for a way of training, and not for themselves

    @classmethod
    def of(cls, run: Run) -> Entrant:
        return cls(run.name, (run,))


def seed_sources(source: Any) -> list[Any]:
    """The runs in a list, or in a folder that is no run itself. Empty for anything else."""
    if isinstance(source, list | tuple):
        if not source:
            raise InputError("A list of a recipe's runs must have at least one.")
        return list(source)
    if not isinstance(source, str | PathLike) or not (folder := Path(source).expanduser()).is_dir():
        return []
    if _is_run(folder):
        return []
    entries = sorted((path for path in folder.iterdir() if path.name[0] != "."), key=layout.in_counting_order)
    folders = [path for path in entries if path.is_dir() and _is_run(path)]
    return folders or [path for path in entries if formats.suffix(path) in SEED_FILES]


def _is_run(folder: Path) -> bool:
    is_written = (folder / layout.PREDICTIONS).is_dir() or (folder / layout.ABOUT).is_file()
    return bool(is_written or layout.loose_files(folder) or formats.parquet_parts(folder))


def entrants(sources: Sequence[Any], seeds: Sequence[Sequence[Any]], runs: Sequence[Run]) -> list[Entrant]:
    """One for each source, under names that differ. `runs` holds each source's `seeds`, or else the source itself."""
    found, start = [], 0
    for source, own in zip(sources, seeds, strict=True):
        taken = tuple(runs[start : start + (len(own) or 1)])
        start += len(taken)
        name = _path_name(source, 1) if own else taken[0].name
        found.append(Entrant(public(name or "recipe"), taken, is_recipe=bool(own)))
    names = _told_apart([entrant.name for entrant in found], sources)
    return [_named(entrant, name) for entrant, name in zip(found, names, strict=True)]


def _told_apart(names: list[str], sources: Sequence[Any]) -> list[str]:
    """Names that clash give way to the ends of their paths, as in A/s0 and B/s0, or else get their role."""
    names = list(names)
    for name, uses in Counter(names).items():
        places = [i for i, one in enumerate(names) if one == name] if uses > 1 else []
        for steps in range(1, MOST_STEPS + 1):
            paths = [_path_name(sources[i], steps) for i in places]
            if all(paths) and len(set(paths)) == len(paths):
                for i, path in zip(places, paths, strict=True):
                    names[i] = public(path)
                break
    roles = ["base", "new"] if len(names) == 2 else ["base", *(f"new {i}" for i in range(1, len(names)))]
    return [
        f"{name} ({role})" if names.count(name) > 1 else name for name, role in zip(names, roles, strict=True)
    ]


def _path_name(source: Any, steps: int) -> str:
    if not isinstance(source, str | PathLike):
        return ""
    path = Path(source).expanduser().resolve()
    path = path if path.is_dir() else path.with_name(formats.stem(path.name))
    return last_steps(arrow.from_strings([path.as_posix()]), steps, pattern="")[0].as_py()


def _named(entrant: Entrant, name: str) -> Entrant:
    seeds = (
        replace(run, name=f"{name}/{public(run.name)}" if entrant.is_recipe else name)
        for run in entrant.seeds
    )
    return replace(entrant, name=name, seeds=tuple(seeds))
