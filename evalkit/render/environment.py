"""The Jinja environment that every template is rendered in."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

import evalkit.templates
from evalkit.analysis.phrases import counted
from evalkit.errors import InputError
from evalkit.render import words


def environment(templates: Path | None = None) -> Environment:
    """evalkit's templates, behind any of the same name in the folder `templates`."""
    if templates is not None and not templates.is_dir():
        raise InputError(f"{templates} is not a folder. --templates takes a folder of Jinja templates.")
    folders = [*([templates] if templates else []), *evalkit.templates.__path__]
    jinja = Environment(
        loader=FileSystemLoader(folders, encoding="utf-8-sig"),
        autoescape=select_autoescape(["html", "svg"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    jinja.filters |= {name: getattr(words, name) for name in words.__all__}
    jinja.filters |= {"counted": counted, "thousands": "{:,}".format}
    return jinja
