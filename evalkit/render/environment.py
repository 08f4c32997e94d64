"""The Jinja environment that every template is rendered in."""

import pickle
from contextlib import suppress
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from jinja2.bccache import Bucket, FileSystemBytecodeCache

import evalkit.templates
from evalkit.errors import InputError
from evalkit.render import words


class _Cache(FileSystemBytecodeCache):
    """Compiled templates, in Jinja's private temporary folder. Compiling is a fifth of a small report's time."""

    def load_bytecode(self, bucket: Bucket) -> None:
        try:
            super().load_bytecode(bucket)
        except OSError, EOFError, pickle.UnpicklingError:  # a file cut short is compiled and written again
            bucket.reset()

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # a full disk here should not cost the report
            super().dump_bytecode(bucket)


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
    with suppress(OSError, RuntimeError):  # there is no temporary folder that is safe to use
        jinja.bytecode_cache = _Cache(pattern=f"evalkit-{evalkit.__version__}-%s.cache")
    jinja.filters |= words.FILTERS
    jinja.globals["INCOMPLETE"] = words.INCOMPLETE
    return jinja
