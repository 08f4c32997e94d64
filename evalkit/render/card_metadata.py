"""The model card's front matter, as the Hugging Face Hub reads it."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from evalkit.analysis.results import Results
from evalkit.analysis.slices import Slice
from evalkit.metrics.binary_metrics import BINARY_METRICS
from evalkit.render.markdown import one_line
from evalkit.render.words import metric

# The Hub refuses a licence id that it does not list, and takes any other licence as "other" with a name.
_HUB_LICENSE = re.compile(
    r"afl-3\.0|agpl-3\.0|apache-2\.0|artistic-2\.0|bsd(-[23]-clause|-3-clause-clear)?|bsl-1\.0|c-uda"
    r"|cc|cc0-1\.0|cc-by-2\.[05]|cc-by(-nc|-nc-sa)-2\.0|cc-by(-sa|-nc|-nc-nd|-nc-sa)?-[34]\.0|cc-by-nd-4\.0"
    r"|cdla-sharing-1\.0|cdla-permissive-[12]\.0|ecl-2\.0|epl-[12]\.0|etalab-2\.0|eupl-1\.1|gfdl"
    r"|gpl(-[23]\.0)?|lgpl(-2\.1|-3\.0|-lr)?|isc|lppl-1\.3c|mit|mpl-2\.0|ms-pl|ncsa|odbl|odc-by|ofl-1\.1"
    r"|openrail(\+\+)?|(bigscience|bigcode|creativeml)-openrail-m|bigscience-bloom-rail-1\.0|osl-3\.0|pddl"
    r"|postgresql|unlicense|wtfpl|zlib|llama2|gemma|unknown|other"
)
_LANGUAGE_TAG = re.compile(
    r"(?P<language>[a-z]{2,3}|code|multilingual)(?P<region>(-[a-z0-9]{2,8})*)", re.I | re.A
)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        # PyYAML leaves 1e3 and 089 bare, which a YAML 1.2 reader takes for numbers.
        style = "'" if re.match(r"[-+.]?\d", text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", one_line(text), style)


_Dumper.add_representer(str, _Dumper.represent_text)


def front_matter(results: Results, card: Mapping[str, Any], slices: Sequence[Slice]) -> str:
    """The YAML block that opens the card. What is not known is left out."""
    medium = _medium(results)
    metadata = {
        **_license(card["license"]),
        **_languages(card["language"]),
        "tags": card["tags"],
        "datasets": [card["dataset_id"]] if card["dataset_id"] else None,
        "pipeline_tag": f"{medium}-classification" if medium and results.classes else None,
    }
    # The Hub shows these figures without the card's warning beside them.
    if results.complete and not results.on_training_rows:
        task = metadata["pipeline_tag"] or results.task
        index = {"name": card["name"] or results.name, "results": _results(results, card, slices, task)}
        metadata["model-index"] = [index]
    known = _known(metadata) or {"tags": [results.task]}  # an empty block is not metadata at all
    return f"---\n{yaml.dump(known, Dumper=_Dumper, sort_keys=False, allow_unicode=True)}---\n"


def _medium(results: Results) -> str | None:
    described = results.input or ""
    return "image" if "picture" in described else "text" if "text" in described else None


def _license(name: str) -> dict[str, str]:
    """The Hub takes only a-z, digits, dots and hyphens in the name of a licence that it does not list."""
    if not name or _HUB_LICENSE.fullmatch(slug := _slug(name)):
        return {"license": name and slug}
    plain = unicodedata.normalize("NFKD", slug).encode("ascii", "ignore").decode()
    plain = re.sub(r"(?<=\d)\+", "-or-later", plain)
    return {"license": "other", "license_name": "-".join(re.findall(r"[a-z0-9.]+", plain))}


def _languages(names: Sequence[str]) -> dict[str, list[str]]:
    """The Hub takes ISO 639 codes under one key and tags such as en-US under another. It refuses "English"."""
    given = (part.strip().replace("_", "-") for name in names for part in name.split(","))
    tags = [tag for text in given if (tag := _LANGUAGE_TAG.fullmatch(text))]
    return {
        "language": list(dict.fromkeys(tag["language"].lower() for tag in tags)),
        "language_bcp47": [tag["language"].lower() + tag["region"] for tag in tags if tag["region"]],
    }


def _slug(name: str) -> str:
    return re.sub(r"[^\w.+]+", "-", name.lower()).strip("-")


def _results(results: Results, card: Mapping[str, Any], slices: Sequence[Slice], task: str) -> list[Any]:
    name = card["dataset"] or "unspecified"
    dataset = {"type": card["dataset_id"] or _slug(name) or name, "name": name, "split": results.split}
    corrected = ["corrected labels"] if results.corrections else []

    def result(config: list[str], metrics: list[dict[str, Any]]) -> dict[str, Any]:
        # Without a config of its own, a slice would be merged into the result for all rows.
        part = _known(dataset | {"config": ", ".join(corrected + config)})
        return {"task": {"type": task}, "dataset": part, "metrics": metrics}

    overall = [
        {"type": key, "name": _metric_name(results, key), "value": float(results.metrics[key].value)}
        for key in _metric_keys(results)
        if math.isfinite(results.metrics[key].value)
    ]
    kind, label = results.error_metric, metric(results.error_metric).title
    if kind in results.metrics:  # the Hub would take a slice's figure for that of all rows
        kind, label = f"slice_{kind}", f"{label} on this slice"
    return [result([], overall)] + [
        result([found.description], [{"type": kind, "name": label, "value": float(found.error.value)}])
        for found in slices
    ]


def _metric_keys(results: Results) -> list[str]:
    """A positive class leads. The mean of the two classes' average precision flatters a rare one."""
    if not results.decision:
        return list(results.metrics)
    keys = dict.fromkeys([*results.leading, *results.metrics])
    return [key for key in keys if key != "macro_average_precision"]


def _metric_name(results: Results, key: str) -> str:
    """The Hub shows it without the card's text, so a figure of the positive class names that class."""
    if results.decision and key in (one.name for one in BINARY_METRICS):
        return f"{metric(key).title} for {results.classes[results.decision.positive]}"
    return metric(key).title


def _known(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
