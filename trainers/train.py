"""The shared path: look at the data, split, build, check, train, test once, export."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalkit import InputError
from evalkit.errors import warn_user
from evalkit.files import fresh_folder, numbered_folders
lazy from evalkit.models.devices import pick_device

from .checkpoint import BEST, EXPORT, LAST, Checkpoint, reading
from .checks import check_model
from .data import Data
from .learner import Arrays, Blueprint, build, require
from .loop import best_epoch, fit, note
from .recipes import find_recipe
from .record import record
from .run_folder import check_path, hold_folder, replace_model, save_progress
from .settings import TrainingSettings, flag
lazy from .export import export
lazy from .live import examine_trained
lazy from .svm import MOST_ROWS, SvmBaseline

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
    own settings. Raises InputError for an option that the recipe cannot honour, and for a folder
    that another training is using.
    """
    given = {"model": model, "variant": variant, "epochs": epochs, "learning_rate": learning_rate}
    given |= {"optimizer": optimizer, "batch_size": batch_size, "seed": seed, "hidden": hidden}
    given |= {"augment": augment, "mixup": mixup, "limit": limit}
    options = {option: value for option, value in given.items() if value is not None}
    recipe = find_recipe(name)
    folder = Path(output).expanduser() if output else None
    if resume and overwrite:
        raise InputError("--resume carries a run on and --overwrite starts it again. Give only one.")
    if resume:
        folder = _unfinished_folder(name, folder)
    with ExitStack() as held:
        if folder:
            held.enter_context(hold_folder(folder))
        state = _resumed_state(name, folder, options) if folder and resume else None
        if folder and not (resume or overwrite):
            _check_free(folder)
        settings = state.blueprint.settings if state else recipe.settings(options)
        _check_machine(name, settings, device)

        dataset = recipe.load(Path(data) if data else None, settings).subset(settings.limit)
        note(dataset.summary())
        blueprint = Blueprint(name, settings, dataset.classes, dataset.preprocessing)
        if state and state.fingerprint != dataset.fingerprint():
            raise InputError(
                f"{folder} was started on other pictures or labels. Give the same --data as then."
            )
        if state is None and settings.model != "svm":
            note(check_model(blueprint, dataset.train, device))
            state = Checkpoint(blueprint, fingerprint=dataset.fingerprint())
        if folder is None:
            check_path(RUNS)
            folder = fresh_folder(RUNS, name)
            held.enter_context(hold_folder(folder))
        if state is None:
            _train_baseline(blueprint, dataset, folder)
        else:
            _train_network(state, dataset, folder, device)
        return folder


def _train_network(state: Checkpoint, data: Data, folder: Path, device: str | None) -> None:
    blueprint = state.blueprint
    learner = build(blueprint, device, pretrained=not state.history)
    if state.history:
        with reading(folder / LAST):
            learner.restore(state.arrays["weights"], state.arrays["moments"])
        note(f"Resuming after epoch {len(state.history)}.")
    try:
        save_progress(folder, state)
        fit(learner, data, state, folder / LAST)
        kept = best_epoch(state.history)
        note(f"Keeping the weights of epoch {kept}, the best on validation.")
        weights = learner.weights()
        program = _exported(blueprint, weights, data)
        facts = {"parameters": learner.parameters, "seed": blueprint.settings.seed, "kept_epoch": kept}
        record(folder, blueprint, data, learner.predict, state.history, facts)
        replace_model(folder, Checkpoint(blueprint, {"weights": weights}), program)
    except KeyboardInterrupt:
        note(f"Stopped. To carry on, repeat the command with: -o {folder} --resume")
        raise
    if blueprint.classes and blueprint.settings.model != "numpy":
        try:
            examine_trained(folder, data, device)
        except (InputError, RuntimeError) as error:  # no reason to go without the report
            warn_user(
                f"The run may lack saliency, neighbours and robustness, since taking them failed: {error}"
            )


def _exported(blueprint: Blueprint, weights: Arrays, data: Data) -> bytes | None:
    if blueprint.settings.model == "numpy":
        return None
    try:
        return export(blueprint, weights, data.val.images)
    except (AssertionError, RuntimeError) as error:  # no reason to lose the weights and predictions
        warn_user(f"The run will have no {EXPORT.as_posix()}, since exporting failed: {error}")
        return None


def _train_baseline(blueprint: Blueprint, data: Data, folder: Path) -> None:
    data = replace(data, train=data.train.subset(MOST_ROWS))
    baseline = SvmBaseline(data)
    # The kernel is of pixels in 0..1, whatever the recipe's networks subtract and divide by.
    data = replace(data, preprocessing=replace(data.preprocessing, mean=(0.0,), std=(1.0,)))
    record(folder, blueprint, data, baseline.predict, [], {"settings": baseline.settings})
    replace_model(folder)


def _check_machine(name: str, settings: TrainingSettings, device: str | None) -> None:
    if name != "digits":
        require("torch", "torchvision", "timm", purpose=f"Training {name}")
    if settings.model not in ("numpy", "svm"):
        pick_device(device)
        if settings.batch_size < 2:
            raise InputError("--batch-size must be at least 2 for a torch model: batch norm needs two rows.")
    elif device not in (None, "cpu"):
        raise InputError(f"{name} --model {settings.model} runs on the CPU alone. Leave out --device.")


def _check_free(folder: Path) -> None:
    if (folder / LAST).exists():
        raise InputError(f"{folder} holds an unfinished run. Add --resume, or --overwrite to start again.")
    if any((folder / file).exists() for file in ("run.json", BEST, EXPORT)) or any(
        folder.glob("predictions*")
    ):
        raise InputError(f"{folder} already holds a run. Choose another folder, or add --overwrite.")


def _unfinished_folder(name: str, folder: Path | None) -> Path:
    """The run to resume: by default, the last unfinished one of this recipe under runs/."""
    unfinished = [path for _, path in numbered_folders(RUNS, name) if (path / LAST).is_file()]
    folder = folder or (unfinished[-1] if unfinished else RUNS)
    if not (folder / LAST).is_file():
        raise InputError(f"{folder} holds no unfinished {name} run. Name one with -o, or leave out --resume.")
    return folder


def _resumed_state(name: str, folder: Path, options: dict[str, Any]) -> Checkpoint:
    state = Checkpoint.load(folder / LAST)
    if state.blueprint.recipe != name:
        raise InputError(f"{folder} is a {state.blueprint.recipe} run, so it cannot resume as {name}.")
    for option, value in options.items():
        if value != (started := getattr(state.blueprint.settings, option)):
            raise InputError(
                f"{folder} was started with {flag(option)} {started}, not {value}. "
                "A resumed run keeps its settings, so leave the option out."
            )
    return state
