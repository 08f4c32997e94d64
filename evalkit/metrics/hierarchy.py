"""Classes that belong to larger ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Hierarchy:
    """For each class, its ancestors from the top down. There is at least one, its parent, which comes last.

    >>> Hierarchy((("animal", "pet"), ("animal", "pet"), ("plant",))).parents.tolist()
    [0, 0, 1]
    """

    paths: tuple[tuple[str, ...], ...]

    @property
    def depth(self) -> int:
        return max(map(len, self.paths))

    @cached_property
    def parents(self) -> np.ndarray:
        """(K,) numbers that classes share if they have the same parent."""
        return self.level(self.depth)[1]

    def distances(self, target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """(N,): 0 for the right class, 1 for a sibling, and one more for each level at which the ancestors differ.

        A position past the classes, as for no answer, counts as a sibling: it is under no other parent.
        """
        distances = (target != predicted).astype(np.int8)
        predicted = np.where(predicted < len(self.paths), predicted, target)
        for depth in range(1, self.depth + 1):
            codes = self.level(depth)[1]
            distances += codes[target] != codes[predicted]
        return distances

    def level(self, depth: int) -> tuple[list[str], np.ndarray]:
        """The ancestors `depth` steps from the top, and (K,) each class's place among them.

        A class with fewer ancestors goes by its parent.
        """
        places: dict[tuple[str, ...], int] = {}
        codes = [places.setdefault(path[:depth], len(places)) for path in self.paths]
        return [path[-1] for path in places], np.array(codes)
