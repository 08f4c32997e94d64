"""Styles and scripts, joined for a page."""

import re
from collections.abc import Callable, Iterable

_IMPORT = re.compile(r'^import "\./([\w.-]+)";\r?\n', re.MULTILINE)
_FOR_READERS = re.compile(r"^ *//.*\n|^ +", re.MULTILINE)
_INDENT = re.compile(r"\n[ \t]+")


def bundle(names: Iterable[str], read: Callable[[str], str]) -> str:
    """These files as one text, each once, and a script after those that it names as ``import "./other.js";``.

    Scripts then share one scope. Files lose their indentation, and scripts their lines of comment.
    """
    seen: set[str] = set()
    parts: list[str] = []

    def add(name: str) -> None:
        if name in seen:
            return
        seen.add(name)
        source = read(name)
        for needed in _IMPORT.findall(source):
            add(f"{name.rpartition('/')[0]}/{needed}")
        parts.append(
            _INDENT.sub(" ", source)
            if name.endswith(".css")
            else _FOR_READERS.sub("", _IMPORT.sub("", source))
        )

    for name in names:
        add(name)
    return "\n".join(parts)
