"""Labels worth reviewing. The method is described in docs/methods/suspects.md."""

from evalkit.analysis.suspects.find import Suspects, find_suspects
from evalkit.analysis.suspects.review import SUSPECTS

__all__ = ["SUSPECTS", "Suspects", "find_suspects"]
