"""`evaluate`, `compare` and `check`: read runs, analyse them, and hand back the results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any, Literal

from numpy.typing import ArrayLike

from evalkit.analysis.settings import Depth
from evalkit.documents import Comparison, Evaluation, FilePath
from evalkit.options import Options, take_arrays
from evalkit.pipeline import analyse, scored_units
from evalkit.progress import stage
from evalkit.reading.read import read_run
from evalkit.runs.cluster import cluster
from evalkit.runs.run import Run, ScoreKind
lazy from evalkit.comparison.entrants import Entrant, entrants, seed_sources
lazy from evalkit.comparison.gates import Gates, check_run
lazy from evalkit.comparison.runs import compare_runs


def evaluate(
    source: Any = None,
    *,
    target: str | ArrayLike | None = None,
    predicted: str | ArrayLike | None = None,
    scores: str | ArrayLike | None = None,
    confidence: str | ArrayLike | None = None,
    id: str | ArrayLike | None = None,
    images: FilePath | ArrayLike | None = None,
    probs: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    ids: ArrayLike | None = None,
    embeddings: ArrayLike | None = None,
    text: ArrayLike | None = None,
    metadata: Mapping[str, Any] | None = None,
    split: str | None = None,
    where: str | Sequence[str] | Mapping[str, Any] | None = None,
    repeats: Literal["last", "pool"] | None = None,
    common_rows: bool = False,
    truth: FilePath | None = None,
    classes: FilePath | Iterable[Any] | int | None = None,
    task: str | None = None,
    drop: str | Sequence[str] | None = None,
    score_kind: ScoreKind | None = None,
    labels: Literal["names", "positions"] | None = None,
    positive: str | int | None = None,
    threshold: float | None = None,
    free_text: bool | None = None,
    ordinal: bool | None = None,
    hierarchy: FilePath | Mapping[Any, Any] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    group: str | None = None,
    no_group: bool = False,
    per_group: bool = False,
    weight: str | None = None,
    fold: str | None = None,
    choose_threshold: str | None = None,
    bins: int = 15,
    by: str | Sequence[str] | None = None,
    corrections: FilePath | None = None,
    check_pictures: bool = False,
    no_images: bool = False,
    depth: Depth = "gallery",
    templates: FilePath | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
) -> Evaluation:
    """Evaluate a run folder, a file, a DataFrame, or arrays given by keyword.

    With a `source`, `target`, `predicted`, `scores`, `confidence` and `id` name its columns where evalkit cannot
    tell, and `images` is the folder that picture paths start from. Without one they are arrays of N rows: `target`
    is (N,), `scores`, `probs` and `logits` are (N, K) or (N,) for two classes, `embeddings` is (N, D), and
    `metadata` maps names to (N,) columns. The other keywords are the command line's flags; see docs/commands.md.

    Bad input, and input that can be read in two ways, raises `InputError`.

    >>> evaluate(predicted=["cat", "dog"], target=["cat", "cat"]).summary()["accuracy"]
    0.5
    """
    keywords = locals()
    source = take_arrays(keywords) if source is None else source
    options = Options.of(keywords)
    with _opened([source], options) as (run,):
        run = scored_units(run, options.settings)
        return Evaluation.of(run, *analyse(run, options.settings), options.templates)


def compare(
    base: Any,
    *new: Any,
    target: str | None = None,
    predicted: str | None = None,
    scores: str | None = None,
    confidence: str | None = None,
    id: str | None = None,
    images: FilePath | None = None,
    same_order: bool = False,
    metric: str | None = None,
    split: str | None = None,
    where: str | Sequence[str] | Mapping[str, Any] | None = None,
    repeats: Literal["last", "pool"] | None = None,
    common_rows: bool = False,
    truth: FilePath | None = None,
    classes: FilePath | Iterable[Any] | int | None = None,
    task: str | None = None,
    drop: str | Sequence[str] | None = None,
    score_kind: ScoreKind | None = None,
    labels: Literal["names", "positions"] | None = None,
    positive: str | int | None = None,
    threshold: float | None = None,
    free_text: bool | None = None,
    ordinal: bool | None = None,
    hierarchy: FilePath | Mapping[Any, Any] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    group: str | None = None,
    no_group: bool = False,
    per_group: bool = False,
    weight: str | None = None,
    fold: str | None = None,
    choose_threshold: str | None = None,
    bins: int = 15,
    by: str | Sequence[str] | None = None,
    corrections: FilePath | None = None,
    check_pictures: bool = False,
    no_images: bool = False,
    depth: Depth = "gallery",
    templates: FilePath | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
) -> Comparison:
    """Test each `new` run against `base` on the same rows. Sources and keywords are those of `evaluate`.

    Rows are paired by id, or by a position that the data or `same_order` confirm. Runs on different rows raise
    `InputError`, unless `common_rows` asks for those that all of them have. A folder of runs, or a list, holds
    the seeds of one recipe, and the verdict then allows for the luck of training too.

    >>> old, new = ({"target": [0, 1, 1], "predicted": guess} for guess in ([0, 0, 0], [0, 1, 1]))
    >>> compare(old, new).to_dict()["comparisons"][0]["fixed"]
    2
    """
    options = Options.of(locals())
    with _entrants([base, *new], options) as (first, *others):
        return Comparison(options.templates, compare_runs(first, others, options.settings, common_rows))


def check(
    source: Any,
    *,
    minimum: Mapping[str, float] | None = None,
    maximum: Mapping[str, float] | None = None,
    against: Any = None,
    target: str | None = None,
    predicted: str | None = None,
    scores: str | None = None,
    confidence: str | None = None,
    id: str | None = None,
    images: FilePath | None = None,
    same_order: bool = False,
    metric: str | None = None,
    split: str | None = None,
    where: str | Sequence[str] | Mapping[str, Any] | None = None,
    repeats: Literal["last", "pool"] | None = None,
    common_rows: bool = False,
    truth: FilePath | None = None,
    classes: FilePath | Iterable[Any] | int | None = None,
    task: str | None = None,
    drop: str | Sequence[str] | None = None,
    score_kind: ScoreKind | None = None,
    labels: Literal["names", "positions"] | None = None,
    positive: str | int | None = None,
    threshold: float | None = None,
    free_text: bool | None = None,
    ordinal: bool | None = None,
    hierarchy: FilePath | Mapping[Any, Any] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    group: str | None = None,
    no_group: bool = False,
    per_group: bool = False,
    weight: str | None = None,
    fold: str | None = None,
    choose_threshold: str | None = None,
    bins: int = 15,
    by: str | Sequence[str] | None = None,
    corrections: FilePath | None = None,
    check_pictures: bool = False,
    no_images: bool = False,
    depth: Depth = "gallery",
    templates: FilePath | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
) -> Gates:
    """Hold a run to limits on its metrics, or `against` a base run. Other keywords are those of `compare`.

    An undefined metric fails, and so does an incomplete run. The result is true only if every check passed.

    >>> check({"target": ["cat", "dog"], "predicted": ["cat", "cat"]}, minimum={"recall[cat]": 0.8}).passed
    True
    """
    options = Options.of(locals())
    with _entrants([source] if against is None else [source, against], options) as runs:
        base = None if against is None else runs[1]
        return check_run(runs[0], options.settings, minimum or {}, maximum or {}, base, common_rows)


@contextmanager
def _opened(sources: list[Any], options: Options) -> Iterator[list[Run]]:
    """Read the runs, with their scores handed to the executor that the options ask for."""
    with stage("Reading"), cluster(options.scheduler) as remote:
        runs = [read_run(source, options.reading).on(remote or options.executor) for source in sources]
        with stage("Analysing"):
            yield runs


@contextmanager
def _entrants(sources: list[Any], options: Options) -> Iterator[list[Entrant]]:
    """As `_opened`, where a source may hold several seeds."""
    seeds = [seed_sources(source) for source in sources]
    flat = [one for source, own in zip(sources, seeds, strict=True) for one in own or [source]]
    with _opened(flat, options) as runs:
        yield entrants(sources, seeds, runs)
