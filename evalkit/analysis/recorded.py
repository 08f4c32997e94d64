"""What run.json records about a run, as lines of text."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalkit.analysis.privacy import public, published_facts
from evalkit.errors import listing
from evalkit.runs.run import Run

LONGEST = 500  # characters
NOT_SETTINGS = ("format_version", "name", "classes", "probes")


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


def differing_settings(runs: Sequence[Run]) -> dict[str, tuple[str | None, ...]]:
    """Each setting on which some run differs from the first, with a text a run, or None where it has none.

    Of a value that may not be published, the text says only whether it differs from the first run's.
    """
    recorded = [_settings(run.about) for run in runs]
    published = [_settings(published_facts(run.about, run.card)) for run in runs]
    base = recorded[0]

    def text(name: str, own: Mapping[str, Any], shown: Mapping[str, Any]) -> str | None:
        if name not in own:
            return None
        if name in shown:
            return written(shown[name], 15)
        return "not shown" if own[name] == base.get(name) else "differs, not shown"

    return {
        public(name): tuple(text(name, own, shown) for own, shown in zip(recorded, published, strict=True))
        for name in dict.fromkeys(name for own in recorded for name in own)
        if any(own.get(name) != base.get(name) for own in recorded[1:])
    }


def _settings(about: Mapping[str, Any]) -> dict[str, Any]:
    return flattened({key: value for key, value in about.items() if key not in NOT_SETTINGS})
