"""The account of a run's rows: each one that was read is scored, or set aside for a stated reason."""

from dataclasses import dataclass
from typing import NamedTuple

from evalkit.errors import counted


@dataclass(frozen=True)
class SetAside:
    count: int
    reason: str  # follows "120 rows", as in "without a label". The card shows it, so it quotes no row.


class Correction(NamedTuple):
    """A row that a file of corrections changed."""

    id: str
    label: str | None  # None for a row that was dropped
    original: str
    row: int = -1  # its position before any row was dropped


@dataclass(frozen=True)
class Ledger:
    scored: int
    set_aside: tuple[SetAside, ...] = ()

    @property
    def read(self) -> int:
        """The rows of every split, and the labels in a second file that no prediction matches."""
        return self.scored + sum(entry.count for entry in self.set_aside)

    @property
    def sentence(self) -> str:
        """``"Scored 90 of the 100 rows read. Set aside: 10 rows without a label."``; "" when all were scored."""
        reasons = "; ".join(f"{counted(entry.count, 'row')} {entry.reason}" for entry in self.set_aside)
        return (
            f"Scored {self.scored:,} of the {self.read:,} rows read. Set aside: {reasons}." if reasons else ""
        )
