"""Find traits that draw pictures to a wrong class. docs/methods/causes.md gives the method's figures.

A plain trait from the scan must pass the test. It is then fitted to the mark's real extent.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from evalkit.analysis.shortcuts.scan import FEWEST_MISTAKES, Scan, likelihood_ratio
from evalkit.analysis.shortcuts.traits import OVERALL, Trait, levels, strengths
from evalkit.metrics.estimate import ALPHA
from evalkit.metrics.excess import Expectation
from evalkit.metrics.rows import RowTable
from evalkit.runs.images.survey import SIDE, Survey

MOST = 3  # shortcuts reported
LIFT = 3.0  # how many times as often the class must be given with the trait, true classes allowed for
RISE = 0.15  # and by how much that rate must rise. Ordinary shapes and backgrounds seldom do as much.
SHARE_OF_MISTAKES = 0.03  # that a shortcut must account for
_CLASSES_TRIED = 3  # in each round
_EXTENT = 1 / 3  # of the greatest difference, for a cell to be part of the mark
_NEARLY = 0.85  # of the best strength, at which the plainer or fuller account is preferred


@dataclass(frozen=True, eq=False)
class Suspect:
    trait: Trait
    predicted: int
    p_adjusted: float
    members: np.ndarray  # (N,) whether each row has the trait


def find_suspects(table: RowTable, survey: Survey) -> list[Suspect]:
    """Strongest first. The pictures with one trait are left out of the search for the next."""
    sketches, found = survey.sketches, list[Suspect]()
    assert sketches is not None
    fewest = max(FEWEST_MISTAKES, SHARE_OF_MISTAKES * np.count_nonzero(table.wrong))
    left = survey.readable & (table.predicted != table.no_answer)
    while len(found) < MOST and left.any():
        rows = np.flatnonzero(left)
        own = sketches if left.all() else sketches[rows]
        strongest = max(_candidates(own, table.take(rows), fewest), key=lambda fit: fit[0], default=None)
        if strongest is None:
            break
        _, trait, predicted, p_adjusted = strongest
        found.append(Suspect(trait, predicted, p_adjusted, trait.holds(sketches) & survey.readable))
        left &= ~found[-1].members
    return found


def _candidates(
    sketches: np.ndarray, table: RowTable, fewest: float
) -> Iterator[tuple[float, Trait, int, float]]:
    scan = Scan(sketches, table.target, table.predicted)
    for favoured in scan.classes[:_CLASSES_TRIED]:
        mistakes = _Mistakes(sketches, table, favoured)
        leads = scan.leads(favoured)
        first = next(leads, None)
        if first is None:
            continue
        members = first.holds(sketches)
        if not mistakes.is_large(members, fewest, leniency=2):
            continue
        expectation = Expectation(mistakes.given.astype(float), table.target, table.sampling)
        log_p = expectation.log_p(np.flatnonzero(members)) + math.log(scan.tests)
        if log_p > math.log(ALPHA):
            continue
        fits = [mistakes.fit(lead) for lead in (first, *leads)]
        best = max(strength for strength, _ in fits)
        # A blue mark is dark too, and smooth. Of the accounts that do about as well, take the one that meets the eye.
        rivals = (fit for fit in fits if fit[0] >= _NEARLY * best)
        strength, trait = max(rivals, key=lambda fit: fit[1].visibility(sketches))
        if mistakes.is_large(trait.holds(sketches), fewest):
            yield strength, trait, favoured, max(math.exp(log_p), 1e-300)


class _Mistakes:
    """The rows that are wrongly given one class, and each row's chance of that by its true class."""

    def __init__(self, sketches: np.ndarray, table: RowTable, favoured: int) -> None:
        self.sketches, self.target = sketches, table.target
        self.is_other = table.target != favoured
        self.given = (table.predicted == favoured) & self.is_other
        self.total = int(self.given.sum())
        self.chance = (np.bincount(self.target, self.given) / np.maximum(np.bincount(self.target), 1))[
            self.target
        ]

    def is_large(self, members: np.ndarray, fewest: float, leniency: float = 1) -> bool:
        """Whether these rows hold enough mistakes beyond the rate of the others."""
        seen, expected = self.given[members].sum(), self.chance[members].sum()
        if expected >= self.total - 1e-6:
            return False
        at_other_rate = expected * (self.total - seen) / (self.total - expected)
        needed = max(fewest, RISE * np.count_nonzero(members & self.is_other))
        return bool(leniency * (seen - at_other_rate) >= needed and leniency * seen >= LIFT * at_other_rate)

    def fit(self, lead: Trait) -> tuple[float, Trait]:
        """The lead with its best cut, and over the cells where the fooled pictures stand out if that does as well."""
        best, trait = self._cut(lead.quality, lead.cells)
        for _ in range(2):
            strength, fuller = self._cut(lead.quality, self._extent(trait))
            if strength < _NEARLY * best:
                return best, replace(trait, extent=fuller.cells)
            best, trait = max(best, strength), fuller
        return best, trait

    def _cut(self, quality: str, cells: np.ndarray) -> tuple[float, Trait]:
        values = levels(self.sketches, quality, cells)
        seen, expected = (
            np.bincount(values, row, 256)[::-1].cumsum()[::-1] for row in (self.given, self.chance)
        )
        ratios = likelihood_ratio(seen, expected, self.total)
        # Where a gap parts marked from unmarked pictures, any cut in it does as well. The middle is the safest.
        cut = int(np.median(np.flatnonzero(ratios >= 0.995 * ratios.max())))
        cut = cut if ratios[cut] >= 0.99 * ratios.max() else int(ratios.argmax())
        return float(ratios[cut]), Trait(quality, cells, cut, cells)

    def _extent(self, trait: Trait) -> np.ndarray:
        """The cells about the trait's own in which fooled pictures differ most from others of their true classes."""
        members = trait.holds(self.sketches)
        fooled = np.flatnonzero(members & self.given)[:500]
        others = np.flatnonzero(~members)
        others = others[:: len(others) // 2000 + 1]
        classes = self.target.max() + 1
        wanted, present = (np.bincount(self.target[rows], minlength=classes) for rows in (fooled, others))
        weights = (wanted / np.maximum(present, 1))[self.target[others]]
        if not weights.any():
            return trait.cells
        usual = weights @ strengths(self.sketches[others], trait.quality) / weights.sum()
        difference = (strengths(self.sketches[fooled], trait.quality).mean(axis=0) - usual).reshape(
            SIDE, SIDE
        )
        marked = difference >= _EXTENT * difference[trait.cells].max()
        cells = _connected(marked, trait.cells)
        if not cells.any():
            return trait.cells
        return np.ones_like(cells) if marked.mean() > OVERALL else cells


def _connected(marked: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The marked cells that can be reached from those of `start`, through their sides."""
    reached = marked & start
    while True:
        padded = np.pad(reached, 1)
        grown = marked & (
            reached | padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]
        )
        if (grown == reached).all():
            return reached
        reached = grown
