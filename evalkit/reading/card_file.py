"""Read card.yaml so that prose is kept as it was typed."""

import re
from pathlib import Path
from typing import Any

lazy import yaml

from evalkit.errors import InputError
from evalkit.runs import layout

_HASH_IN_TEXT = re.compile(r"[ \t]#[^\s#](?:(?![ \t]+#(?:\s|$)).)*")  # as in "Ranked #1 in 2026"
_CLOSE_COMMENT = re.compile(r" #[ \t]")


class CutText(str):
    """A sentence that a comment ends, where the # may have been meant as part of it."""

    __slots__ = ()


def read_card(path: Path) -> dict[str, Any]:
    """The keys that have a value: text, or lists of text. ``no`` and ``007`` stay as typed, and so does ``#1``."""
    if not path.is_file():
        return {}
    source = layout.read_text(path)

    def text(_: yaml.BaseLoader, node: yaml.ScalarNode) -> str:
        if node.style or node.end_mark is None:
            return node.value
        if rest := _HASH_IN_TEXT.match(source, node.end_mark.index):
            return (node.value + rest[0]).strip()
        is_cut = " " in node.value and _CLOSE_COMMENT.match(source, node.end_mark.index)
        return CutText(node.value) if is_cut else node.value

    class Loader(yaml.BaseLoader):  # which builds only text, lists and mappings
        construct_scalar = text

    try:
        card = yaml.load(source, Loader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InputError(
            f"card.yaml is not valid YAML{where}. Put quotes around text that holds ': ' or ' #', "
            "or starts with a bracket."
        ) from error
    if not isinstance(card, dict):
        raise InputError("card.yaml must hold lines of the form `key: text`.")
    return {key: value for key, value in card.items() if value not in ("", "~", "null", [])}
