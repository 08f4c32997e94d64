"""The command line: arguments in, exit code out. Nothing heavy is imported until a command runs."""

import inspect
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import evalkit
from evalkit.errors import InputError

if TYPE_CHECKING:
    from evalkit.render.output import Saved

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

Source = Annotated[Path, Argument(metavar="PATH", help="A run folder or a file of predictions.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A folder made by `evalkit train`.")]
Output = Annotated[
    Path | None,
    Option("-o", "--output", metavar="DIR", help="Default: RUN/report, or <name>-report beside a file."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
CommonRows = Annotated[bool, Option("--common-rows", help="Use only the rows that the runs share.")]

# keyword of `evaluate`: type, what the flag takes, help
FLAGS: dict[str, tuple[Any, str | None, str]] = {
    "split": (str, "NAME", "The split to use. Default: test, else val, else the only one."),
    "classes": (str, "FILE|a,b,c", "Class names, in the order of the score columns."),
    "truth": (Path, "FILE", "A second file that holds the true labels."),
    "images": (Path, "DIR", "The folder that picture paths start from."),
    "task": (str, "classification|regression", "Default: told from the values."),
    "bins": (int, "N", "Bins for the calibration error. Default: 15."),
    "drop": (list[str], "COL", "Ignore a column. May be repeated."),
    "target": (str, "COL", "The column of true labels."),
    "predicted": (str, "COL", "The column of predictions."),
    "scores": (str, "COLS", "The score columns: a name, a,b,c or a pattern such as 'p_*'."),
    "score_kind": (str, "probs|logits|ranking", "Default: told from the values."),
    "confidence": (str, "COL", "The column of top-1 confidence."),
    "id": (str, "COL", "The column that identifies a row."),
    "labels": (str, "names|positions", "What integer labels mean, when both would fit the classes."),
    "positive": (str, "LABEL", "The class that a single score speaks for."),
    "threshold": (float, "X", "Where a single score turns positive. Default: a probability of 0.5."),
    "encoding": (str, "NAME", "The encoding of a text file that is not UTF-8."),
    "sheet": (str, "NAME", "The sheet of a workbook."),
    "scheduler": (str, "ADDRESS", "Work through the scores on this Dask cluster."),
    "by": (list[str], "COL", "Break the error down by a metadata column. May be repeated."),
    "corrections": (Path, "FILE", "Score again with these labels (columns id and label)."),
    "check_pictures": (bool, None, "Look for duplicates and picture traits even when that is slow."),
    "no_images": (bool, None, "Leave pictures and raw text out of the page."),
    "templates": (Path, "DIR", "Templates that replace evalkit's own of the same name."),
}
READING = list(FLAGS)[: list(FLAGS).index("by")]
ANALYSING = ["by", "corrections", "check_pictures"]


def reading_command(*extra: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a command whose ``**options`` receives those of the shared flags that were given."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        def command(**given: Any) -> None:
            function(
                **{name: value for name, value in given.items() if value is not None or name not in shared}
            )

        shared = [*extra, *READING]
        own = list(inspect.signature(function).parameters.values())[:-1]
        parameters = [*own, *map(_parameter, shared)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(function.__name__, help=function.__doc__)(command)
        return function

    return register


def _parameter(name: str) -> inspect.Parameter:
    kind, metavar, text = FLAGS[name]
    option = Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"evalkit {evalkit.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[bool, Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Say what a classifier gets wrong, and how sure each claim is.

    Start with `evalkit demo`, or `evalkit report predictions.csv`.
    """


@reading_command(*ANALYSING, "no_images", "templates")
def report(path: Source, output: Output = None, **options: Any) -> None:
    """Write report.html, model_card.md, metrics.json and errors.csv."""
    from evalkit.render.terminal import contents_line, summary_text

    evaluation = _evaluated(path, **options)
    saved = _save(output or _beside(path, "report"), evaluation.files())
    print(summary_text(evaluation.results, full=False), end="\n\n", flush=True)
    _note(contents_line(evaluation.results))
    print(f"Report: {saved.paths['report.html']}")


@reading_command(*ANALYSING)
def metrics(path: Source, as_json: AsJson = False, **options: Any) -> None:
    """Print the report's numbers, and write nothing."""
    _print(_evaluated(path, depth="findings", **options), as_json)


@reading_command(*ANALYSING, "templates")
def card(
    path: Source,
    output: Output = None,
    init: Annotated[bool, Option("--init", help="Write a commented card.yaml to fill in, instead.")] = False,
    **options: Any,
) -> None:
    """Write the model card alone."""
    from evalkit.render.card import card_form
    from evalkit.render.output import save_new

    evaluation = _evaluated(path, depth="metrics" if init else "findings", **options)
    if init:
        form = (output or (path if path.is_dir() else path.parent)) / "card.yaml"
        save_new(form, card_form(evaluation.results))
        print(f"Fill in {form}, then run `evalkit card` again.")
    else:
        saved = _save(output or _beside(path, "report"), evaluation.card_files())
        print(f"Model card: {saved.paths['model_card.md']}")


@reading_command("no_images", "templates")
def compare(
    base: Annotated[Path, Argument(metavar="BASE", help="The run to beat.")],
    new: Annotated[list[Path], Argument(metavar="NEW...", help="Runs on the same rows.")],
    output: Annotated[
        Path | None,
        Option(
            "-o", "--output", metavar="DIR", help="Default: the last NEW's report folder; with --json, none."
        ),
    ] = None,
    as_json: AsJson = False,
    common_rows: CommonRows = False,
    **options: Any,
) -> None:
    """Test whether new runs are really better, and show what they broke."""
    comparison = evalkit.compare(base, *new, common_rows=common_rows, **options)
    _note(*comparison.results.notes)
    saved = _save(output or _beside(new[-1], "report"), comparison.files()) if output or not as_json else None
    _print(comparison, as_json)
    if saved:
        print(f"\nComparison: {saved.paths['comparison.html']}", file=sys.stderr if as_json else sys.stdout)


@reading_command("templates")
def check(
    path: Source,
    minimum: Annotated[
        list[str] | None,
        Option("--min", metavar="METRIC=X", help="Such as accuracy=0.9 or 'recall[cat]=0.8'."),
    ] = None,
    maximum: Annotated[
        list[str] | None, Option("--max", metavar="METRIC=X", help="Such as ece=0.05.")
    ] = None,
    against: Annotated[
        Path | None, Option(metavar="BASE", help="Fail on a significant drop from this run.")
    ] = None,
    common_rows: CommonRows = False,
    **options: Any,
) -> None:
    """Gate a release: exit with 1 when a check fails."""
    from evalkit.render.gates import gates_table

    templates = options.pop("templates", None)
    limits = {"minimum": _limits(minimum, max), "maximum": _limits(maximum, min)}
    gates = evalkit.check(path, against=against, common_rows=common_rows, **limits, **options)
    _note(*gates.notes)
    print(gates_table(gates, templates).rstrip())
    raise typer.Exit(0 if gates.passed else 1)


@app.command()
def demo(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Default: a new folder under runs/.")
    ] = None,
) -> None:
    """Train a small digit reader, offline, and report on it."""
    train("digits", folder)


@app.command()
def train(
    name: Annotated[
        str, Argument(metavar="NAME", help="digits, fashion-mnist, cifar10, noisy-mnist or folder.")
    ],
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="RUN", help="Default: a new folder under runs/.")
    ] = None,
    data: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where data sets are kept, or your pictures. Default: your cache."),
    ] = None,
    model: Annotated[str | None, Option(metavar="M", help="Another of the recipe's models.")] = None,
    variant: Annotated[
        str | None, Option(metavar="removed", help="noisy-mnist with ink removed only.")
    ] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="The most passes over the data.")] = None,
    learning_rate: Annotated[
        float | None, Option("--learning-rate", "--lr", metavar="X", help="Its peak.")
    ] = None,
    optimizer: Annotated[str | None, Option("--optimizer", "--optimiser", metavar="adam|adamw|sgd")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Pictures in each step.")] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="For weights and shuffling; splits stay fixed.")
    ] = None,
    hidden: Annotated[int | None, Option(metavar="N", help="The width of the hidden layer.")] = None,
    augment: Annotated[
        bool | None, Option("--augment/--no-augment", help="Default: as the recipe has it.")
    ] = None,
    mixup: Annotated[float | None, Option(metavar="ALPHA", help="Blend training pictures in pairs.")] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Use a subset, for a quick trial.")] = None,
    device: Annotated[
        str | None, Option(metavar="cuda|mps|cpu", help="Default: the best one present.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Carry on with the interrupted run in -o.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in -o.")] = False,
) -> None:
    """Train a model by a recipe, test it once, export it and report on it."""
    options = dict(locals())
    from evalkit.trainers.train import train as run_recipe

    report(run_recipe(**options))


@app.command()
def predict(
    run: RunFolder,
    images: Annotated[
        list[Path], Argument(metavar="IMAGE...", help="Pictures, or 8 x 8 drawings in # and .")
    ],
) -> None:
    """Try a trained model on your own pictures."""
    from evalkit.metrics.table import printable
    from evalkit.trainers.predict import predict as answers

    print(*map(printable, answers(run, images)), sep="\n")


@app.command()
def draw(run: RunFolder, port: Annotated[int, Option(metavar="N", help="0 picks a free one.")] = 0) -> None:
    """Serve a page, to this machine only, that predicts as you draw."""
    from evalkit.trainers.draw import serve

    serve(run, port)


def _evaluated(path: Path, **options: Any) -> "evalkit.Evaluation":
    evaluation = evalkit.evaluate(path, **options)
    _note(evaluation.results.roles, *evaluation.results.notes)
    return evaluation


def _beside(path: Path, name: str) -> Path:
    return (
        path / name if path.is_dir() else path.with_name(f"{Path(path.name.removesuffix('.gz')).stem}-{name}")
    )


def _save(folder: Path, files: dict[str, str]) -> "Saved":
    from evalkit.render.output import save_files

    saved = save_files(folder, files)
    _note(*saved.notes)
    return saved


def _limits(texts: list[str] | None, stricter: Callable[[float, float], float]) -> dict[str, float]:
    limits: dict[str, float] = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.rpartition("="))
        try:
            limits[name] = stricter(float(value), limits.get(name, float(value)))
        except ValueError:
            raise InputError(
                f"--min and --max take a metric and a number, as in accuracy=0.9; got {text}."
            ) from None
    return limits


def _print(document: "evalkit.Evaluation | evalkit.Comparison", as_json: bool) -> None:
    from evalkit.render.data import json_text

    if as_json:  # JSON is UTF-8, whatever the terminal's encoding
        sys.stdout.buffer.write(json_text(document.to_dict()).encode("utf-8", "backslashreplace"))
    else:
        print(document)


def _note(*lines: str) -> None:
    from evalkit.metrics.table import printable

    for line in filter(None, lines):
        print(printable(line), file=sys.stderr)


def main(args: list[str] | None = None) -> None:
    """Exit with 0 when done, 1 when a check failed, 2 on bad input and 130 on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(args, prog_name="evalkit")
    except InputError as error:
        _note(*f"Error: {error}".split("\n"))
        sys.exit(2)
    except OSError as error:
        _note(f"Error: {os.fsdecode(error.filename or 'evalkit')}: {error.strerror or error}")
        sys.exit(2)
