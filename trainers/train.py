"""The shared path: look at the data, split, build, check, train, test once, export."""

import re
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from evalkit import InputError

from .checkpoint import BEST, EXPORT, LAST, Checkpoint, reading
from .checks import check_model
from .data import Data
from .learner import Blueprint, build, require
from .loop import best_epoch, fit, note
from .recipes import find_recipe
from .record import record
from .settings import Settings, flag
lazy from .export import export
lazy from .svm import MOST_ROWS, Baseline
lazy from .torch_learner import pick_device

RUNS = Path("runs")


def train(
    name: str,
    output: Path | None = None,
    *,
    data: Path | None = None,
    model: str | None = None,
    variant: str | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    optimizer: str | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    hidden: int | None = None,
    augment: bool | None = None,
    mixup: float | None = None,
    limit: int | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Path:
    """Train the recipe `name` into the run folder `output`, and return that folder.

    An option left at None takes the recipe's default, and `output` a fresh numbered folder under runs/.
    `limit` keeps at most that many rows of each split. `resume` carries on an interrupted run with its
    own settings. Raises InputError for an option that the recipe cannot honour.
    """
    given = {"model": model, "variant": variant, "epochs": epochs, "learning_rate": learning_rate}
    given |= {"optimizer": optimizer, "batch_size": batch_size, "seed": seed, "hidden": hidden}
    given |= {"augment": augment, "mixup": mixup, "limit": limit}
    options = {option: value for option, value in given.items() if value is not None}
    recipe, output, state = find_recipe(name), Path(output).expanduser() if output else None, None
    if resume:
        output, state = _interrupted(name, output, options, overwrite)
    elif output:
        _check_free(output, overwrite)
    settings = state.blueprint.settings if state else recipe.settings(options)
    _check_machine(name, settings, device)

    dataset = recipe.load(Path(data) if data else None, settings).subset(settings.limit)
    note(dataset.summary())
    blueprint = Blueprint(name, settings, dataset.classes, dataset.preprocessing)
    if settings.model == "svm":
        return _train_baseline(blueprint, dataset, output)
    if state is None:
        note(check_model(blueprint, dataset.train, device))
        state = Checkpoint(blueprint, fingerprint=dataset.fingerprint())
    elif state.fingerprint != dataset.fingerprint():
        raise InputError(f"{output} was started on other pictures or labels. Give the same --data as then.")
    return _train_network(state, dataset, output or _fresh_folder(name), device)


def _train_network(state: Checkpoint, data: Data, folder: Path, device: str | None) -> Path:
    blueprint = state.blueprint
    learner = build(blueprint, device, pretrained=not state.history)
    if state.history:
        with reading(folder / LAST):
            learner.restore(state.arrays["weights"], state.arrays["moments"])
        note(f"Resuming after epoch {len(state.history)}.")
    try:
        state.save(folder / LAST)
        fit(learner, data, state, folder / LAST)
        kept = best_epoch(state.history)
        note(f"Keeping the weights of epoch {kept}, the best on validation.")
        # From here on an overwritten run's model would no longer match the predictions beside it.
        _remove(folder, BEST, EXPORT)
        facts = {"parameters": learner.parameters, "seed": blueprint.settings.seed, "kept_epoch": kept}
        record(folder, blueprint, data, learner.predict, state.history, facts)
        Checkpoint(blueprint, {"weights": learner.weights()}).save(folder / BEST)
        if blueprint.settings.model != "numpy":
            export(blueprint, learner.weights(), data.val.images, folder / EXPORT)
    except KeyboardInterrupt:
        note(f"Stopped. To carry on, repeat the command with: -o {folder} --resume")
        raise
    _remove(folder, LAST)
    return folder


def _train_baseline(blueprint: Blueprint, data: Data, folder: Path | None) -> Path:
    data = replace(data, train=data.train.subset(MOST_ROWS))
    baseline = Baseline(data)
    folder = folder or _fresh_folder(blueprint.recipe)
    _remove(folder, BEST, EXPORT, LAST)
    # The kernel is of pixels in 0..1, whatever the recipe's networks subtract and divide by.
    data = replace(data, preprocessing=replace(data.preprocessing, mean=(0.0,), std=(1.0,)))
    record(folder, blueprint, data, baseline.predict, [], {"settings": baseline.settings})
    return folder


def _check_machine(name: str, settings: Settings, device: str | None) -> None:
    if name != "digits":
        require("torch", "torchvision", "timm", purpose=f"Training {name}")
    if settings.model not in ("numpy", "svm"):
        pick_device(device)
        if settings.batch_size < 2:
            raise InputError("--batch-size must be at least 2 for a torch model: batch norm needs two rows.")
    elif device not in (None, "cpu"):
        raise InputError(f"{name} --model {settings.model} runs on the CPU alone. Leave out --device.")


def _check_free(folder: Path, overwrite: bool) -> None:
    """Refuse now, not after hours of training, a folder that the run could not be written to."""
    for path in (folder / "model", folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, where the run needs a folder. Choose another -o.")
    if overwrite:
        return
    if (folder / LAST).exists():
        raise InputError(f"{folder} holds an unfinished run. Add --resume, or --overwrite to start again.")
    if any((folder / file).exists() for file in ("run.json", BEST, EXPORT)) or any(
        folder.glob("predictions*")
    ):
        raise InputError(f"{folder} already holds a run. Choose another folder, or add --overwrite.")


def _interrupted(
    name: str, folder: Path | None, options: dict[str, Any], overwrite: bool
) -> tuple[Path, Checkpoint]:
    """The run to resume, by default the last unfinished one of this recipe under runs/, and its state."""
    if overwrite:
        raise InputError("--resume carries a run on and --overwrite starts it again. Give only one.")
    unfinished = [path for _, path in _numbered(name) if (path / LAST).is_file()]
    folder = folder or (unfinished[-1] if unfinished else RUNS)
    if not (folder / LAST).is_file():
        raise InputError(f"{folder} holds no unfinished {name} run. Name one with -o, or leave out --resume.")
    state = Checkpoint.load(folder / LAST)
    if state.blueprint.recipe != name:
        raise InputError(f"{folder} is a {state.blueprint.recipe} run, so it cannot resume as {name}.")
    for option, value in options.items():
        if value != (started := getattr(state.blueprint.settings, option)):
            raise InputError(
                f"{folder} was started with {flag(option)} {started}, not {value}. "
                "A resumed run keeps its settings, so leave the option out."
            )
    return folder, state


def _numbered(name: str) -> list[tuple[int, Path]]:
    matches = ((re.fullmatch(rf"{name}-([0-9]+)", path.name), path) for path in RUNS.glob(f"{name}-*"))
    return sorted((int(match[1]), path) for match, path in matches if match)


def _fresh_folder(name: str) -> Path:
    _check_free(RUNS, overwrite=True)
    numbers = count(max((number for number, _ in _numbered(name)), default=0) + 1)
    while True:
        folder = RUNS / f"{name}-{next(numbers)}"
        try:
            folder.mkdir(parents=True)
        except FileExistsError:  # another run, started at the same moment, has taken the number
            continue
        return folder


def _remove(folder: Path, *files: Path) -> None:
    for file in files:
        (folder / file).unlink(missing_ok=True)
