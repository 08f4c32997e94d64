"""The command line's grammar. Each flag's name is the keyword that it fills."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import Any

from evalkit import __version__

type Flags = dict[str, dict[str, Any]]


def _takes(metavar: str, text: str, kind: type = str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, "type": kind, **more}


def _switch(text: str, **more: Any) -> dict[str, Any]:
    return {"action": "store_true", "help": text, **more}


READING: Flags = {
    "--split": _takes("NAME", "the split to use (default: test, else val, else the only one)"),
    "--where": _takes("COL=VALUE", "score only the rows with this value; may be repeated", action="append"),
    "--repeats": _takes("last|pool", "when all the rows come again: use the last copy, or pool them"),
    "--common-rows": _switch("use only the rows that the labels and all the predictions share"),
    "--free-text": {
        "action": BooleanOptionalAction,
        "help": "predictions are a language model's answers; one that names no class is wrong",
    },
    "--ordinal": {"action": BooleanOptionalAction, "help": "the classes are in order, such as grades"},
    "--hierarchy": _takes("FILE", "the classes' parents, as JSON or CSV", Path),
    "--classes": _takes("FILE|a,b,c", "class names, in the order of the score columns"),
    "--truth": _takes("FILE", "a second file that holds the true labels", Path),
    "--images": _takes("DIR", "the folder that picture paths start from", Path),
    "--task": _takes("classification|multilabel|regression", "default: told from the values"),
    "--drop": _takes("COL", "ignore a column; may be repeated", action="append"),
    "--target": _takes("COL", "the column of true labels"),
    "--predicted": _takes("COL", "the column of predictions"),
    "--scores": _takes("COLS", "the score columns: a name, a,b,c or a pattern such as 'p_*'"),
    "--score-kind": _takes("probs|logits|ranking", "default: told from the values"),
    "--confidence": _takes("COL", "the column of top-1 confidence"),
    "--id": _takes("COL", "the column that identifies a row"),
    "--labels": _takes("names|positions", "what integer labels mean, when both would fit the classes"),
    "--positive": _takes("LABEL", "the class that a single score is for"),
    "--threshold": _takes(
        "X", "a single score above this is positive (default: 0.5, or 0 for a logit)", float
    ),
    "--encoding": _takes("NAME", "the encoding of a text file that is not UTF-8"),
    "--sheet": _takes("NAME", "the sheet of a workbook"),
}
SCORING: Flags = {
    "--group": _takes("COL", "rows that share a value, such as a patient, are one sampling unit"),
    "--no-group": _switch("take the rows as independent, whatever their columns say"),
    "--per-group": _switch("score one prediction a group, from its mean scores or its majority"),
    "--weight": _takes("COL", "the column of row weights (default: sample_weight)"),
    "--fold": _takes("COL", "the column of cross-validation folds (default: fold)"),
    "--choose-threshold": _takes("RULE", "f1, 'recall>=0.9', 'precision>=0.8' or cost:fn=10,fp=1"),
    "--bins": _takes("N", "bins for the calibration error (default: 15)", int),
    "--scheduler": _takes("ADDRESS", "work through the scores on this Dask cluster"),
}
ANALYSING: Flags = {
    "--by": _takes("COL", "give the metrics for each value of a column; may be repeated", action="append"),
    "--corrections": _takes("FILE", "score again with these labels (columns id and label)", Path),
    "--check-pictures": _switch("look for duplicates and picture traits even when that is slow"),
}
PATH: Flags = {"path": _takes("PATH", "a run folder or a file of predictions", Path)}
RUN: Flags = {"run": _takes("RUN", "a folder made by `evalkit train`", Path)}
OUTPUT: Flags = {"-o --output": _takes("DIR", "default: RUN/report, or <name>-report beside a file", Path)}
JSON: Flags = {"--json": _switch("print JSON instead of text", dest="as_json")}
NO_IMAGES: Flags = {"--no-images": _switch("leave pictures and raw text out of the page")}
TEMPLATES: Flags = {
    "--templates": _takes("DIR", "templates that replace evalkit's own of the same name", Path)
}
CARD: Flags = {"--init": _switch("write a commented card.yaml to fill in, instead of the card")}
PAIRING: Flags = {
    "--metric": _takes("NAME", "the metric that decides (default: accuracy and balanced accuracy, or MSE)"),
    "--same-order": _switch("pair runs without ids by position, though nothing confirms it"),
}
COMPARE: Flags = {
    "base": _takes("BASE", "the run to beat, or a folder of one recipe's seeds", Path),
    "new": _takes("NEW", "a run on the same rows", Path, nargs="+"),
    **PAIRING,
    "-o --output": _takes("DIR", "default: the last NEW's report folder; with --json, nowhere", Path),
}
CHECK: Flags = {
    "--min": _takes("METRIC=X", "such as accuracy=0.9 or 'recall[cat]=0.8'", action="append", dest="minimum"),
    "--max": _takes("METRIC=X", "such as ece=0.05; both may be repeated", action="append", dest="maximum"),
    "--by": _takes(
        "COL", "hold each value of this column to the limits too; may be repeated", action="append"
    ),
    **PAIRING,
    "--against": _takes("BASE", "fail on a significant drop from this run", Path),
}
TRAIN: Flags = {
    "name": _takes("NAME", "digits, fashion-mnist, cifar10, noisy-mnist or folder"),
    "-o --output": _takes("RUN", "default: a new folder under runs/", Path),
    "--data": _takes("DIR", "where data sets are kept (default: your cache folder), or your pictures", Path),
    "--model": _takes("M", "another of the recipe's models"),
    "--variant": _takes("removed", "noisy-mnist with ink removed only"),
    "--epochs": _takes("N", "the most passes over the data", int),
    "--learning-rate --lr": _takes("X", "the peak, where it follows a schedule", float),
    "--optimizer --optimiser": _takes("adam|adamw|sgd", "default: the recipe's"),
    "--batch-size": _takes("N", "pictures in each step", int),
    "--seed": _takes("N", "for weights and shuffling; the splits stay fixed", int),
    "--hidden": _takes("N", "the width of the hidden layer", int),
    "--augment": {"action": BooleanOptionalAction, "help": "vary the training pictures, or do not"},
    "--mixup": _takes("ALPHA", "blend training pictures in pairs", float),
    "--limit": _takes("N", "use a subset, for a quick trial", int),
    "--device": _takes("cuda|mps|cpu", "default: the best one present"),
    "--resume": _switch("carry on with the interrupted run in -o"),
    "--overwrite": _switch("replace the run in -o"),
}
RUN_MODEL: Flags = {
    "model": _takes(
        "MODEL", "a folder made by `evalkit train`, or a timm or Hugging Face model's name or folder"
    ),
    "--data": _takes("FOLDER", "pictures to test on, with a folder for each class", Path, required=True),
    "--train": _takes("FOLDER", "the training pictures, for neighbours and leaks", Path),
    "-o --output": _takes("RUN", "default: a new folder under runs/", Path),
    "--classes": _takes("FILE|a,b,c", "the names of the model's outputs, in their order"),
    "--class-map": _takes("FILE", "which of the model's classes make up each folder", Path),
    "--no-examine": _switch("only predict: no saliency, robustness, neighbours or confirmed shortcuts"),
    "--device": TRAIN["--device"],
    "--overwrite": TRAIN["--overwrite"],
}

# command: what it does, its own arguments, and whether it reads predictions
COMMANDS: dict[str, tuple[str, Flags, bool]] = {
    "report": (
        "Write report.html, model_card.md, metrics.json and errors.csv.",
        PATH | OUTPUT | NO_IMAGES | TEMPLATES | ANALYSING,
        True,
    ),
    "metrics": ("Print the report's numbers, and write nothing.", PATH | JSON | ANALYSING, True),
    "card": ("Write the model card alone.", PATH | OUTPUT | CARD | TEMPLATES | ANALYSING, True),
    "compare": (
        "Test whether new runs are really better, and show what they broke.",
        COMPARE | JSON | NO_IMAGES | TEMPLATES,
        True,
    ),
    "check": (
        "Gate a release: exit with 1 when a check fails.",
        PATH | CHECK | TEMPLATES,
        True,
    ),
    "run": ("Run a picture classifier over a folder, and report on it.", RUN_MODEL, False),
    "demo": (
        "Train a small digit reader, offline, and report on it.",
        {"folder": _takes("DIR", "default: a new folder under runs/", Path, nargs="?", default=None)},
        False,
    ),
    "train": ("Train a model by a recipe, test it once, export it and report on it.", TRAIN, False),
    "predict": (
        "Try a trained model on your own pictures.",
        RUN | {"images": _takes("IMAGE", "a picture, or an 8 x 8 drawing in # and .", Path, nargs="+")},
        False,
    ),
    "draw": (
        "Serve a page, to this machine only, that predicts as you draw.",
        {
            "run": _takes("RUN", "default: the newest demo's digit reader", Path, nargs="?", default=None),
            "--port": _takes("N", "default: a free one", int),
        },
        False,
    ),
}

# The options that `card` takes over from the report in its folder. None names a file or an address.
REMEMBERED = frozenset(
    flag.removeprefix("--").replace("-", "_")
    for flag, spec in (READING | SCORING | ANALYSING).items()
    if spec.get("type") is not Path and flag not in ("--classes", "--scheduler")
)


def parser() -> ArgumentParser:
    """Its result holds `command`, and only those flags that were given."""
    top = ArgumentParser(
        prog="evalkit",
        description="Say what a classifier gets wrong, and how sure each claim is.",
        epilog="Start with `evalkit demo`, or `evalkit report predictions.csv`.",
    )
    top.add_argument("--version", action="version", version=f"evalkit {__version__}")
    commands = top.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, (summary, own, reads) in COMMANDS.items():
        operands = " ".join(
            spec["metavar"] + "..." * (spec.get("nargs") == "+") for key, spec in own.items() if key[0] != "-"
        )
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            usage=f"evalkit {name} {operands} [options]",
            argument_default=SUPPRESS,
            allow_abbrev=False,
        )
        reading = command.add_argument_group("reading the input")
        for group, flags in ((command, own | SCORING), (reading, READING)) if reads else ((command, own),):
            for names, spec in flags.items():
                group.add_argument(*names.split(), **spec)
    return top
