"""The examples and pictures of one page, each stored once however often it is shown."""

import math
from typing import Any

from markupsafe import Markup

from evalkit.analysis.gallery import Example
from evalkit.formatting import number, percent
from evalkit.tasks.task import Task


class Album:
    """Collects what a page shows while it renders; `data` then hands it to the page's scripts.

    `pictures` chooses a grid of pictures over a table, and `text` gives
    that table a column of text.
    """

    def __init__(
        self,
        task: Task,
        classes: tuple[str, ...],
        *,
        pictures: bool = False,
        text: bool = False,
        score_kind: str | None = None,
    ) -> None:
        self.task, self.classes, self.pictures, self.text = task, classes, pictures, text
        self.ranking = score_kind == "ranking"
        self.figure = "score" if self.ranking else task.wording.figure  # what the number under a picture is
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
        index = self._picture_index(uri)
        if index in self._written or not hold:
            return Markup('data-picture="{}"').format(index)
        self._written.add(index)
        return Markup('data-picture="{}" src="{}"').format(index, uri)

    def record(self, example: Example) -> dict[str, Any]:
        """An example as it is shown: text by field name, without the fields that it lacks."""
        fields = {
            "id": example.id,
            "true": self.task.format_label(example.true, self.classes, example.loss),
            "predicted": self.task.format_label(example.predicted, self.classes, example.loss),
            "figure": self._figure(example),
            "file": example.file,
            "text": example.text,
            "metadata": list(example.metadata.items()),
            "top": [(self.classes[i], self._score(score), _bar(score)) for i, score in example.top],
            "picture": None if example.picture is None else self._picture_index(example.picture),
        }
        return {name: value for name, value in fields.items() if value is not None and value != []}

    def data(self) -> dict[str, Any]:
        """Every example added so far, and the pictures that no image on the page holds."""
        examples = [self.record(example) for example in self.examples]
        pictures = [None if index in self._written else uri for uri, index in self._uris.items()]
        return {"examples": examples, "pictures": pictures}

    def _picture_index(self, uri: str) -> int:
        return self._uris.setdefault(uri, len(self._uris))

    def _score(self, score: float) -> str:
        return number(score) if self.ranking else percent(score, most=2)  # a caption has no room for more

    def _figure(self, example: Example) -> str | None:
        """The one number under a picture: the confidence, or else the size of the error."""
        if not math.isnan(example.confidence):
            return self._score(example.confidence)
        return None if math.isnan(example.loss) else number(example.loss)


def _bar(score: float) -> int:
    return round(100 * score) if 0 <= score <= 1 else 0
