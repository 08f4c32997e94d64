"""Try a trained run on pictures. The model is rebuilt from its recipe and plain weights."""

from pathlib import Path

import numpy as np

from evalkit import InputError

from .checkpoint import BEST, LAST, Checkpoint, reading
from .learner import build, log_softmax
from .pictures import open_picture, prepare, text_drawing, unreadable

SHOWN = 3
MOST_TEXT = 4096  # bytes; a drawing is 72


class Model:
    """The model that `evalkit train` kept in the folder `run`."""

    def __init__(self, run: Path) -> None:
        if not (run / BEST).is_file():
            raise InputError(_why_no_model(run))
        checkpoint = Checkpoint.load(run / BEST)
        self.blueprint = checkpoint.blueprint
        with reading(run / BEST):
            self._learner = build(self.blueprint, "cpu")
            self._learner.restore(checkpoint.arrays["weights"])

    def guesses(self, pixels: np.ndarray) -> list[tuple[str, float]]:
        """The three likeliest classes of prepared `pixels`, or a regression's one score, each in 0..1.

        A blank sheet has no class, and gets no guess.
        """
        if self.blueprint.classes and self.blueprint.preprocessing.ink and pixels.min() == pixels.max():
            return []
        output = self._learner.predict(pixels[None])[0][0]
        if not self.blueprint.classes:
            return [("digit probability", float(np.clip(output, 0, 1)))]
        shares = np.exp(log_softmax(output))
        return [
            (self.blueprint.classes[k], float(shares[k])) for k in np.argsort(-output, kind="stable")[:SHOWN]
        ]

    def read(self, path: Path) -> np.ndarray:
        """The prepared pixels of a picture file or, for the digit reader, of a drawing in a text file."""
        preprocessing = self.blueprint.preprocessing
        if self.blueprint.recipe == "digits" and (text := _drawing(path)) is not None:
            return text_drawing(text, str(path), preprocessing)
        return prepare(open_picture(path, str(path)), preprocessing)


def predict(run: Path, inputs: list[Path]) -> list[str]:
    """One line for each of `inputs`: its name and the guesses of the model in `run`."""
    model = Model(Path(run))
    lines = []
    for path in inputs:
        guesses = model.guesses(model.read(Path(path)))
        if not guesses:
            answer = "the picture is blank"
        elif model.blueprint.classes:
            answer = ", ".join(f"{label} ({share:.1%})" for label, share in guesses)
        else:
            answer = "{} {:.3f}".format(*guesses[0])
        lines.append(f"{path}: {answer}")
    return lines


def _drawing(path: Path) -> str | None:
    """The text of `path` if it is a .txt file or starts as a drawing does, which no picture format does."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MOST_TEXT)
    except OSError as error:
        raise unreadable(str(path), error) from error
    return text if path.suffix.lower() == ".txt" or text.lstrip().startswith(("#", ".")) else None


def _why_no_model(run: Path) -> str:
    if not run.is_dir():
        return f"{run} is not a folder. Name a run that `evalkit train` or `evalkit demo` made."
    if (run / LAST).is_file():
        return f"{run} has not finished training. Finish it with `evalkit train NAME -o {run} --resume`."
    return (
        f"{run} has no {BEST.as_posix()}. Only the networks of `evalkit train` and `evalkit demo` can "
        "predict; an SVM baseline or a RunWriter run holds predictions alone."
    )
