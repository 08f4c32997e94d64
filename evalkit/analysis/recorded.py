"""What run.json records about a run, as lines of text."""

from collections.abc import Mapping
from typing import Any

from evalkit.errors import listing

LONGEST = 500  # characters


def flattened(value: Any, prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names: ``{"a": {"b": 1}}`` gives ``{"a.b": 1}``. Nulls are left out."""
    if not isinstance(value, Mapping):
        return {} if value is None else {prefix: value}
    return {
        name: leaf
        for key, inner in value.items()
        for name, leaf in flattened(inner, f"{prefix}.{key}" if prefix else str(key)).items()
    }


def written(value: Any, digits: int = 6) -> str:
    """A setting as a person would write it. A long list or text is cut short."""
    if value is None or value != value:
        return "n/a"
    if isinstance(value, Mapping):
        return written([f"{name} {written(leaf, digits)}" for name, leaf in flattened(value).items()])
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return listing((written(item, digits) for item in value), len(value), 12) or "none"
    text = f"{value:.{digits}g}" if isinstance(value, float) else str(value)
    return text if len(text) <= LONGEST else text[:LONGEST] + "…"
