"""Small seeded runs for the report's tests, and a reader for the pages made from them."""

import base64
import io
import json
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser

import numpy as np
from PIL import Image

from evalkit import evaluate
from evalkit.render.page import render_page

VOID = ("meta", "link", "img", "input", "br", "hr")
ANIMALS = ["ant", "bee", "cow"]
COUNTS = [[70, 30, 2], [5, 60, 0], [1, 0, 40]]  # [true][predicted]
AWKWARD = [
    "<unk>",
    "R&D",
    '12" pipe',
    "</script>",
    "a|b",
    "=1+1",
    "[bold]",
    "$5_to_$10",
    "_silence_",
    "猫 → ł",
    "T-shirt/top",
    "-1",
    "two  spaces, it's",
    "__proto__",
    "{{ 7 * 7 }}",
    "<img src=x>",
]


def labels(counts):
    """Shuffled targets and predictions with this confusion matrix."""
    counts = np.asarray(counts)
    cells = np.random.default_rng(0).permutation(np.repeat(np.arange(counts.size), counts.ravel()))
    return np.divmod(cells, len(counts))


def scores_for(predicted, k):
    logits = np.random.default_rng(1).normal(size=(len(predicted), k))
    logits[np.arange(len(predicted)), predicted] = logits.max(1) + np.linspace(0.05, 4, len(predicted))
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def numbered_pictures(n):
    """Pictures of noise whose top left pixel holds their row's number in its red channel."""
    pictures = np.random.default_rng(2).integers(0, 256, (n, 8, 8, 3), np.uint8)
    pictures[:, 0, 0, 0] = np.arange(n)
    return pictures


def pixels(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))).convert("RGB"), int)


def number_in(uri):
    return int(pixels(uri)[0, 0, 0])


def arrays(counts, classes):
    target, predicted = labels(counts)
    return {"target": target, "probs": scores_for(predicted, len(classes)), "classes": classes}


def animals():
    given = arrays(COUNTS, ANIMALS)
    n = len(given["target"])
    wrong = given["target"] != given["probs"].argmax(1)
    metadata = {
        "camera": np.where(wrong | (np.arange(n) % 9 == 0), "night", "day"),
        "email": [f"person{i}@example.org" for i in range(n)],
    }
    ids = [f"row-{i}" for i in range(n)]
    return given | {"ids": ids, "images": numbered_pictures(n), "metadata": metadata, "by": ["camera"]}


def awkward():
    k = len(AWKWARD)
    given = arrays(4 * np.eye(k, dtype=int) + 2 * np.roll(np.eye(k, dtype=int), 1, axis=1), AWKWARD)
    rows = range(len(given["target"]))
    return given | {
        "ids": [f'={i},"<b>' for i in rows],
        "text": [f"<i>Passage {i}</i> & </script> more" for i in rows],
    }


def many():
    counts = 6 * np.eye(40, dtype=int)
    counts[0, 1], counts[1, 0], counts[1, 2], counts[0, 39], counts[20, 21] = 9, 4, 5, 1, 3
    return arrays(counts, [f"class {i}" for i in range(40)])


def binary():
    return arrays([[50, 10], [5, 35]], ["ok", "defect"])


def perfect():
    return {"target": [0, 1, 2, 1], "predicted": [0, 1, 2, 1]}


def regression():
    target = np.linspace(0, 10, 120)
    predicted = target + np.random.default_rng(3).normal(size=120)
    return {"target": target, "predicted": predicted, "images": numbered_pictures(120), "task": "regression"}


RUNS = {run.__name__: run for run in (animals, awkward, many, binary, perfect, regression)}


@cache
def results_of(name):
    return evaluate(**RUNS[name]()).results


@cache
def html_of(name):
    return render_page(results_of(name))


class Page(HTMLParser):
    """A page as a browser without scripts has it: its elements, and the text under each data-test."""

    def __init__(self, html):
        super().__init__()
        self.elements, self._texts, self._open = [], {}, []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.elements.append((tag, attributes))
        if tag not in VOID:
            self._open.append((tag, attributes.get("data-test") or attributes.get("id")))

    def handle_endtag(self, tag):
        assert tag in VOID or self._open.pop()[0] == tag, f"</{tag}> closes another element"

    def handle_data(self, text):
        for name in {name for _, name in self._open if name}:
            self._texts.setdefault(name, []).append(text)

    def __contains__(self, name):
        return name in self._texts

    def __getitem__(self, name):
        return " ".join(" ".join(self._texts[name]).split())

    @property
    def data(self):
        return json.loads("".join(self._texts["page-data"]))


def altered(results, **fields):
    """`results` with other fields, or other results of its analyses."""
    analyses = {key: fields.pop(key, result) for key, result in results.analyses.items()}
    return replace(results, analyses=analyses, **fields)
