"""`evaluate`, `compare` and `check`: read a run, analyse it, and hand the results to a renderer.

Renderers are imported when used, since a command that prints JSON has no need of Jinja.
"""

import html
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
lazy from difflib import get_close_matches

from evalkit.analysis.analyse import analyse
from evalkit.analysis.results import Results
from evalkit.analysis.settings import Settings
from evalkit.errors import InputError, warn_user
from evalkit.keywords import check_array, check_types
from evalkit.progress import stage
from evalkit.reading.options import ReadOptions
from evalkit.reading.read import read_run
from evalkit.render.data import errors_csv, json_text, metrics_dict
from evalkit.render.output import Saved, save_files
from evalkit.render.terminal import summary_text
from evalkit.runs.cluster import cluster
from evalkit.runs.run import Run
lazy from evalkit.analysis.comparison import compare_runs
lazy from evalkit.analysis.gates import Gates, check_run
lazy from evalkit.render.card import card_files
lazy from evalkit.render.comparison import comparison_dict, comparison_text, render_comparison
lazy from evalkit.render.page import render_page

if TYPE_CHECKING:  # a dataclass evaluates its annotations, so a lazy import would load it for every report
    from evalkit.analysis.comparison import ComparisonResults

type Folder = str | PathLike[str]

ARRAYS = (
    "target",
    "predicted",
    "scores",
    "probs",
    "logits",
    "confidence",
    "id",
    "images",
    "embedding",
    "text",
)
PLURALS = {"ids": "id", "embeddings": "embedding"}  # as RunWriter.log spells them


@dataclass(frozen=True, repr=False)
class _Document:
    """Results that make a page. It prints as text, shows itself in a notebook, and saves."""

    templates: Path | None

    def to_html(self) -> str:
        raise NotImplementedError

    def files(self) -> dict[str, str]:
        raise NotImplementedError

    def save(self, folder: Folder) -> Saved:
        """Write `files()` into `folder`. One that you wrote or edited is kept, with a warning."""
        saved = save_files(Path(folder), self.files())
        for note in saved.notes:
            warn_user(note)
        return saved

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="evalkit report" srcdoc="{html.escape(self.to_html())}" '
            'sandbox="allow-scripts allow-downloads allow-modals" '
            'style="width:100%;height:800px;border:0"></iframe>'
        )


@dataclass(frozen=True, repr=False)
class Evaluation(_Document):
    """What `evaluate` returns. `results` holds everything as plain data."""

    results: Results

    def to_dict(self) -> dict[str, Any]:
        """The contents of metrics.json."""
        return metrics_dict(self.results)

    def to_html(self) -> str:
        """The self-contained report."""
        return render_page(self.results, self.templates)

    def card_files(self) -> dict[str, str]:
        """model_card.md and its figures, by file name."""
        return card_files(self.results, self.templates)

    @stage("Rendering")
    def files(self) -> dict[str, str]:
        """Every output, by file name."""
        return {
            "report.html": self.to_html(),
            **self.card_files(),
            "metrics.json": json_text(self.to_dict()),
            "errors.csv": errors_csv(self.results),
        }

    def __repr__(self) -> str:
        return summary_text(self.results)


@dataclass(frozen=True, repr=False)
class Comparison(_Document):
    """What `compare` returns. `results` holds everything as plain data."""

    results: ComparisonResults

    def to_dict(self) -> dict[str, Any]:
        """The contents of comparison.json."""
        return comparison_dict(self.results)

    def to_html(self) -> str:
        """The self-contained page."""
        return render_comparison(self.results, self.templates)

    @stage("Rendering")
    def files(self) -> dict[str, str]:
        """Every output, by file name."""
        return {"comparison.html": self.to_html(), "comparison.json": json_text(self.to_dict())}

    def __repr__(self) -> str:
        return comparison_text(self.results)


def evaluate(source: Any = None, *, templates: Folder | None = None, **options: Any) -> Evaluation:
    """Evaluate a run folder, a file, a DataFrame, or arrays given by keyword.

    >>> evaluate("runs/mine").save("out")
    >>> evaluate(frame, target="species", predicted="guess").to_dict()
    >>> evaluate(predicted=scores, target=labels, classes=names)

    Without `source`, the arrays are `target` and any of `predicted`, `scores`, `probs`, `logits`,
    `confidence`, `ids`, `images`, `embeddings`, `text` and a mapping of `metadata`. Other keywords are the
    command line's flags, spelt with underscores, and `executor`. Bad input raises `InputError`.
    """
    with _opened([_arrays(options) if source is None else source], options) as ((run,), settings):
        return Evaluation(_path(templates), analyse(run, settings))


def compare(
    base: Any, *new: Any, common_rows: bool = False, templates: Folder | None = None, **options: Any
) -> Comparison:
    """Test each `new` run against `base` on the same rows. Sources and options are those of `evaluate`."""
    if not new:
        raise InputError("compare needs a base run and at least one new run.")
    with _opened([base, *new], options | {"common_rows": common_rows}) as (runs, settings):
        return Comparison(_path(templates), compare_runs(runs[0], runs[1:], settings, common_rows))


def check(
    source: Any,
    *,
    minimum: Mapping[str, float] | None = None,
    maximum: Mapping[str, float] | None = None,
    against: Any = None,
    common_rows: bool = False,
    **options: Any,
) -> Gates:
    """Hold a run to limits such as ``minimum={"recall[cat]": 0.8}``, or `against` a base run. See `.passed`."""
    check_types({"minimum": minimum, "maximum": maximum})
    options["common_rows"] = common_rows
    with _opened([source] if against is None else [source, against], options) as (runs, settings):
        base = None if against is None else runs[1]
        return check_run(runs[0], settings, minimum or {}, maximum or {}, base, common_rows)


def _path(folder: Folder | None) -> Path | None:
    check_types({"templates": folder})
    return None if folder is None else Path(folder)


def _arrays(options: dict[str, Any]) -> dict[str, Any]:
    """Move the arrays out of `options`, into a table."""
    table = {}
    for key in (*ARRAYS, *PLURALS):
        if not isinstance(options.get(key, ""), str | PathLike) and (array := options.pop(key)) is not None:
            check_array(key, array)
            table[PLURALS.get(key, key)] = array
    if "target" not in table:
        raise InputError("evaluate needs a path or a table, or else arrays as predicted=... and target=...")
    metadata = options.pop("metadata", None)
    if metadata is not None and not hasattr(metadata, "keys"):
        raise InputError(f"metadata must be a mapping of columns by name; got {type(metadata).__name__}.")
    if metadata is not None and (clash := sorted(table.keys() & set(metadata))):
        raise InputError(f"The metadata column {clash[0]!r} has the name of another argument. Rename it.")
    return table | ({} if metadata is None else dict(metadata))


@contextmanager
def _opened(sources: list[Any], options: dict[str, Any]) -> Iterator[tuple[list[Run], Settings]]:
    """Read the runs, with their scores handed to the executor that the options ask for."""
    check_types(options)
    if isinstance(options.get("by"), str):
        options["by"] = [options["by"]]
    scheduler: str | None = options.pop("scheduler", None)
    executor: Executor | None = options.pop("executor", None)
    reading = ReadOptions(**_taken(options, ReadOptions))
    settings = Settings(images=not options.pop("no_images", False), **_taken(options, Settings))
    if options:
        unknown = next(iter(options))
        known = [field.name for field in (*fields(ReadOptions), *fields(Settings))]
        hints = [f" Did you mean {name!r}?" for name in get_close_matches(unknown, known, n=1)]
        raise TypeError(f"unexpected keyword argument {unknown!r}.{''.join(hints)}")
    with stage("Reading"), cluster(scheduler) as remote:
        runs = [read_run(source, reading).on(remote or executor) for source in sources]
        with stage("Analysing"):
            yield runs, settings


def _taken(options: dict[str, Any], kind: type) -> dict[str, Any]:
    """Move the fields of the dataclass `kind` out of `options`. None stands for a field's default."""
    given = {field.name: options.pop(field.name, None) for field in fields(kind)}
    return {name: value for name, value in given.items() if value is not None}
