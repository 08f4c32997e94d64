"""The command line: arguments in, exit code out. Nothing heavy is imported until a command runs."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
lazy import json
lazy import traceback

import evalkit
from evalkit.arguments import REMEMBERED, parser
from evalkit.errors import Advice, InputError
lazy from evalkit.files import fresh_folder
lazy from evalkit.reading.tables.formats import stem
lazy from evalkit.render.card import card_form
lazy from evalkit.render.card_answers import read_answers
lazy from evalkit.render.data import json_text
lazy from evalkit.render.gates import gates_table
lazy from evalkit.render.output import OPTIONS, Saved, save_files, save_new
lazy from evalkit.render.terminal import comparison_contents, contents_line, summary_text
lazy from evalkit.text import printable
lazy from evalkit.trainers.draw import serve
lazy from evalkit.trainers.learner import require
lazy from evalkit.trainers.live import trained_model
lazy from evalkit.trainers.predict import predict as answers
lazy from evalkit.trainers.train import train as run_recipe


def main(args: list[str] | None = None) -> None:
    """Exit with 0 when done, 1 when a check failed, 2 on any error and 130 on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What goes to a pipe or a file, such as a check's Markdown, is UTF-8 on every system.
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    given = vars(parser().parse_args((sys.argv[1:] if args is None else args) or ["--help"]))
    if args is None and ("path" in given or "base" in given):
        _tune_process()
    try:
        code = COMMANDS[given.pop("command")](**given) or 0
        sys.stdout.flush()
    except InputError as error:
        _note(*f"Error: {error}".split("\n"))
        code = 2
    except BrokenPipeError:  # as with `| head`; the flush at exit must not fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        _note(f"Error: {where}{error.strerror or error}")
        code = 2
    except KeyboardInterrupt:
        _note("Stopped.")
        code = 130
    except MemoryError:
        _note("Error: out of memory. Large Parquet files are read in blocks; other formats are read whole.")
        code = 2
    except SystemExit:
        raise
    except BaseException as error:  # Python would exit with 1; a panic in a Rust library is no Exception
        if sys.flags.dev_mode:
            traceback.print_exc()
        _note(f"Error: unexpected {type(error).__name__}: {error}. PYTHONDEVMODE=1 shows the traceback.")
        code = 2
    sys.exit(code)


def _tune_process() -> None:
    """Settings for a short process that only analyses."""
    # The analyses have threads of their own, and on their small matrices OpenBLAS's only stall.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage. Searching them for cycles is a tenth of a small report's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def report(path: Path, output: Path | None = None, **options: Any) -> None:
    evaluation = _evaluated(path, **options)
    files = evaluation.files()
    if remembered := _rememberable(options):
        files[OPTIONS] = json_text(remembered)
    _publish(evaluation, files, output or _report_folder(path))


def _publish(evaluation: evalkit.Evaluation, files: dict[str, str], folder: Path) -> None:
    saved = _save(folder, files)
    print(summary_text(evaluation.results, full=False), end="\n\n", flush=True)
    _note(contents_line(evaluation.results))
    print(f"Report: {saved.paths['report.html']}")


def metrics(path: Path, as_json: bool = False, **options: Any) -> None:
    _print(_evaluated(path, depth="findings", **options), as_json)


def card(path: Path, output: Path | None = None, init: bool = False, **options: Any) -> None:
    if init:
        evaluation = _evaluated(path, depth="metrics", **options)
        form = (output or (path if path.is_dir() else path.parent)) / "card.yaml"
        save_new(form, card_form(evaluation.results))
        print(f"Fill in {form}, keep it beside the predictions, and run `evalkit card` again.")
    else:
        folder = output or _report_folder(path)
        evaluation = _evaluated(path, depth="findings", **_with_report_options(folder, options))
        saved = _save(folder, evaluation.card_files(), metrics=json_text(evaluation.to_dict()))
        print(f"Model card: {saved.paths['model_card.md']}")


def compare(
    base: Path, new: list[Path], output: Path | None = None, as_json: bool = False, **options: Any
) -> None:
    saving = output is not None or not as_json
    comparison = evalkit.compare(base, *new, depth="gallery" if saving else "findings", **options)
    runs = comparison.results.runs
    are_alike = len(runs) > 2 and len({run.roles for run in runs}) == 1
    roles = [f"every run: {runs[0].roles}"] if are_alike else [f"{run.name}: {run.roles}" for run in runs]
    _note(*roles, *comparison.results.notes)
    saved = _save(output or _report_folder(new[-1]), comparison.files()) if saving else None
    _print(comparison, as_json)
    if saved:
        print(flush=True, file=sys.stderr if as_json else sys.stdout)
        _note(comparison_contents(comparison.results))
        print(f"Comparison: {saved.paths['comparison.html']}", file=sys.stderr if as_json else sys.stdout)


def check(
    path: Path,
    minimum: Sequence[str] = (),
    maximum: Sequence[str] = (),
    templates: Path | None = None,
    **options: Any,
) -> int:
    gates = evalkit.check(path, minimum=_limits(minimum, max), maximum=_limits(maximum, min), **options)
    _note(gates.roles, f"base: {gates.against.base.roles}" if gates.against else "")
    print(gates_table(gates, templates).rstrip())
    return 0 if gates.passed else 1


def run(model: str, output: Path | None = None, no_examine: bool = False, **options: Any) -> None:
    require("torch", purpose="evalkit run")
    place = Path(model).expanduser()
    is_trained = (place / "run.json").is_file() or (place / "model" / "best.npz").is_file()
    given = trained_model(place) | {"name": place.resolve().name} if is_trained else {"model": model}
    if is_trained and output is not None and output.resolve() == place.resolve():
        raise InputError(f"{output} holds the model's own run. Choose another -o.")
    folder = output or fresh_folder(Path("runs"), place.resolve().name)
    try:
        evaluation = evalkit.evaluate_model(**given | options, run=folder, examine=not no_examine)
    finally:
        if output is None and not any(folder.iterdir()):
            folder.rmdir()
    _note(*evaluation.results.notes)
    _publish(evaluation, evaluation.files(), _report_folder(folder))


def demo(folder: Path | None) -> None:
    train(name="digits", output=folder)


def train(**options: Any) -> None:
    report(run_recipe(**options))


def predict(run: Path, images: list[Path]) -> None:
    print(*map(printable, answers(run, images)), sep="\n")


def draw(run: Path | None, port: int = 0) -> None:
    serve(run, port)


COMMANDS: dict[str, Any] = {
    command.__name__: command
    for command in (report, metrics, card, compare, check, run, demo, train, predict, draw)
}


def _evaluated(path: Path, **options: Any) -> evalkit.Evaluation:
    evaluation = evalkit.evaluate(path, **options)
    _note(evaluation.results.roles, *evaluation.results.notes, *read_answers(evaluation.results.card).unknown)
    return evaluation


def _report_folder(path: Path) -> Path:
    return path / "report" if path.is_dir() else path.with_name(f"{stem(path.name)}-report")


def _rememberable(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in sorted(REMEMBERED & options.keys())}


def _with_report_options(folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, and whichever others the report in `folder` was made with."""
    if not (folder / OPTIONS).is_file():
        return options
    try:
        remembered = _rememberable(dict(json.loads((folder / OPTIONS).read_bytes())))
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / OPTIONS} is damaged. Delete it.") from error
    if inherited := {name: value for name, value in remembered.items() if name not in options}:
        _note(f"Using {Advice(**inherited)}, as the report in {folder} did.")
    return inherited | options


def _save(folder: Path, files: dict[str, str], metrics: str | None = None) -> Saved:
    saved = save_files(folder, files, metrics=metrics)
    _note(*saved.notes)
    return saved


def _limits(texts: Sequence[str], stricter: Callable[[float, float], float]) -> dict[str, float]:
    limits: dict[str, float] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        try:
            limits[name] = stricter(float(value), limits.get(name, float(value)))
        except ValueError:
            raise InputError(
                f"--min and --max take a metric and a number, as in accuracy=0.9; got {text}."
            ) from None
    return limits


def _print(document: evalkit.Evaluation | evalkit.Comparison, as_json: bool) -> None:
    if as_json:  # JSON is UTF-8, whatever the terminal's encoding
        sys.stdout.buffer.write(json_text(document.to_dict()).encode("utf-8", "backslashreplace"))
    else:
        print(document)


def _note(*lines: str) -> None:
    for line in filter(None, lines):
        print(printable(line), file=sys.stderr)
