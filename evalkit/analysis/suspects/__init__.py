"""Labels worth reviewing. The method is described in docs/methods/suspects.md."""

from evalkit.analysis.suspects.find import Suspects, find_suspects

__all__ = ["Suspects", "find_suspects"]
