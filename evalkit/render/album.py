"""The examples and pictures of one page, each stored once however often it is shown."""

import math
from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from evalkit.analysis.results import Example
from evalkit.render import words


class Album:
    """Collects what a page shows while it renders; `data` then hands it to the page's scripts.

    `classes` is empty for regression. `pictures` chooses a grid of pictures over a table, and `text` gives
    that table a column of text.
    """

    def __init__(
        self,
        classes: Sequence[str] = (),
        *,
        pictures: bool = False,
        text: bool = False,
        score_kind: str | None = None,
    ) -> None:
        self.classes, self.pictures, self.text = classes, pictures, text
        self.ranking = score_kind == "ranking"
        self.short_names = all(len(name) <= 5 for name in classes)  # so that a caption has room for a figure
        self.examples: list[Example] = []
        self._keys: dict[int, int] = {}
        self._uris: dict[str, int] = {}
        self._written: set[int] = set()

    def add(self, example: Example) -> int:
        """The number by which the page knows this example."""
        key = self._keys.setdefault(id(example), len(self.examples))
        if key == len(self.examples):
            self.examples.append(example)
        return key

    def source(self, uri: str, hold: bool = True) -> Markup:
        """An image's attributes. The first image that may `hold` a picture does; scripts copy it to the rest."""
        number = self._number(uri)
        if number in self._written or not hold:
            return Markup('data-picture="{}"').format(number)
        self._written.add(number)
        return Markup('data-picture="{}" src="{}"').format(number, uri)

    def record(self, example: Example) -> dict[str, Any]:
        """An example as it is shown: text by field name, without the fields that it lacks."""
        fields = {
            "id": example.id,
            "true": self._label(example.true, example.loss),
            "predicted": self._label(example.predicted, example.loss),
            "figure": self._figure(example),
            "file": example.file,
            "text": example.text,
            "metadata": list(example.metadata.items()),
            "top": [(self.classes[i], self._score(score), _bar(score)) for i, score in example.top],
            "picture": None if example.picture is None else self._number(example.picture),
        }
        return {name: value for name, value in fields.items() if value is not None and value != []}

    def data(self) -> dict[str, Any]:
        """Every example added so far, and the pictures that no image on the page holds."""
        examples = [self.record(example) for example in self.examples]
        pictures = [None if number in self._written else uri for uri, number in self._uris.items()]
        return {"examples": examples, "pictures": pictures}

    def _number(self, uri: str) -> int:
        return self._uris.setdefault(uri, len(self._uris))

    def _label(self, value: float, error: float) -> str:
        return self.classes[int(value)] if self.classes else words.precise(value, error)

    def _score(self, score: float) -> str:
        if self.ranking:
            return words.number(score)
        # A caption has no room for a row of nines.
        return "<0.01%" if 0 < score < 0.0001 else ">99.99%" if 0.9999 < score < 1 else words.percent(score)

    def _figure(self, example: Example) -> str | None:
        """The one number under a picture: the confidence, or for regression the size of the error."""
        if not self.classes:
            return None if math.isnan(example.loss) else words.number(example.loss)
        return None if math.isnan(example.confidence) else self._score(example.confidence)


def _bar(score: float) -> int:
    return round(100 * score) if 0 <= score <= 1 else 0
