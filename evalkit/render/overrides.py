"""Rendering with the user's own templates, whose faults are bad input and not evalkit's."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jinja2 import Environment, TemplateSyntaxError

from evalkit.errors import InputError
from evalkit.render.environment import environment


@contextmanager
def rendering(templates: Path | None) -> Iterator[Environment]:
    """The Jinja environment. An error that passes through a file in `templates` becomes an `InputError`."""
    jinja = environment(templates)
    if templates and not any((templates / name).is_file() for name in environment().list_templates()):
        raise InputError(
            f"No file in {templates} replaces one of evalkit's templates. "
            "Give each the same path as the original, such as card/ethics.md or report/header.html."
        )
    try:
        yield jinja
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if templates and _is_template(Path(frame.filename), templates)]
        if not theirs:
            raise
        reason = str(error.message if isinstance(error, TemplateSyntaxError) else error).rstrip(".")
        raise InputError(
            f"{theirs[-1].filename}, line {theirs[-1].lineno}: {reason}. Fix the template."
        ) from error


def _is_template(file: Path, folder: Path) -> bool:
    return file.suffix != ".py" and file.is_file() and file.resolve().is_relative_to(folder.resolve())
