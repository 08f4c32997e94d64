"""What of a run may be published: what its author named, and what is safe by its type."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from evalkit.runs.masking import EMAIL
from evalkit.runs.paths import cut_paths_in

if TYPE_CHECKING:
    from evalkit.analysis.slices import Breakdown

SHORT_NUMBER = 100_000  # a longer number could be an account, a telephone or a time


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# A setting whose name ends in one of these describes the model or its training, so its text is shown.
_HARMLESS_WORDS = word_set(
    "model architecture arch backbone encoder decoder variant activation act pooling init weights tokenizer "
    "optimizer optimiser optim opt solver schedule scheduler sched lr rate decay momentum warmup loss "
    "criterion objective penalty kernel metric sampler precision dtype device accelerator framework task "
    "dataset preprocessing augmentation augmentations augment transform transforms size resolution resize "
    "crop scale interpolation padding normalization normalisation norm layout polarity"
)
# After one of these, a number of any length is shown.
_QUANTITIES = word_set("seed epochs steps iterations samples tokens parameters features length")
# These may follow a harmless word, as in "lr_scheduler_type" and "optimizer.name".
_QUALIFIERS = word_set("name type kind class fn function method mode strategy")
# Under these names, even a short number identifies or unlocks something.
_CODE_WORDS = word_set(
    "id ids uid gid pid userid code key apikey pin cvv otp password passwd passcode pass pwd secret token "
    "account user patient customer employee phone ssn mrn zip zipcode postcode port lat latitude lon lng "
    "longitude"
)
_SERIAL_WORDS = word_set("number no nr")  # at the end of a name, as in "badge_number"
_DOCUMENTED = word_set("name classes parameters positive score_kind probes.input probes.output")
_VERSION = re.compile(r"v?\d[\w.+-]{0,30}")

_LINK_SECRETS = re.compile(r"(?<=://)[^\s/]+(?=@)|(?<=[?&])[\w-]+=[^\s&]+")


def public(text: str) -> str:
    """`text` without e-mail addresses or a link's login and query, and with absolute paths cut to a name."""
    text = EMAIL.sub("…", _LINK_SECRETS.sub("…", text))
    return cut_paths_in(text)


def published_facts(about: Mapping[str, Any], card: Mapping[str, Any]) -> dict[str, Any]:
    """The part of run.json that outputs may show, in the same shape. `card` holds card.yaml.

    A list is shown whole or not at all. All text that is shown goes through `public`.
    """
    named = _listed(card, "publish_settings")
    return _published(about, "", {*named, *(f"settings.{name}" for name in named)})


def published_columns(card: Mapping[str, Any], breakdowns: Iterable[Breakdown]) -> set[str]:
    """The metadata columns whose values the model card may quote."""
    return {*_listed(card, "publish_columns"), *(table.column for table in breakdowns if table.shareable)}


def name_words(name: str) -> list[str]:
    """The words of a key or header, in lower case: ``patientID2`` has patient and id."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _listed(card: Mapping[str, Any], key: str) -> list[str]:
    given = card.get(key) or []
    return [str(name).strip() for name in (given if isinstance(given, list | tuple) else [given])]


def _published(facts: Mapping[str, Any], parent: str, named: Collection[str]) -> dict[str, Any]:
    shown = {}
    for key, value in facts.items():
        name = f"{parent}.{key}" if parent else str(key)
        if name in named:
            shown[public(str(key))] = _scrubbed(value)
        elif isinstance(value, Mapping):
            shown[public(str(key))] = _published(value, name, named)
        elif _is_safe(name, value):
            shown[public(str(key))] = _scrubbed(value)
    return shown


def _is_safe(name: str, value: Any) -> bool:
    """Whether a value may be shown under this dotted name, though nobody asked for it."""
    if isinstance(value, Mapping):
        return all(_is_safe(f"{name}.{key}", inner) for key, inner in value.items())
    if isinstance(value, list | tuple):
        return all(_is_safe(name, item) for item in value)
    if value is None or isinstance(value, bool) or name in _DOCUMENTED:
        return True
    words = [word for word in name_words(name) if word not in _QUALIFIERS]
    last = words[-1] if words else ""
    if last in _SERIAL_WORDS or not _CODE_WORDS.isdisjoint(words):
        return False
    if last in _HARMLESS_WORDS:
        # Under "scheduler" or "device", a link names one of the author's machines.
        return name in ("model", "dataset") or "://" not in str(value)
    if isinstance(value, int | float):
        return abs(value) < SHORT_NUMBER or last in _QUANTITIES or not _is_finite(value)
    return name.startswith("versions.") and bool(_VERSION.fullmatch(str(value)))


def _is_finite(number: float) -> bool:
    return isinstance(number, int) or math.isfinite(number)


def _scrubbed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {public(str(key)): _scrubbed(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed(item) for item in value]
    return public(value) if isinstance(value, str) else value
