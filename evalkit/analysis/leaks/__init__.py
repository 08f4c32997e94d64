"""Pictures that appear twice: in two splits, or under two labels."""

from evalkit.analysis.leaks.finder import LEAKS, Leaks, find_leaks
from evalkit.analysis.leaks.twins import Duplicate, Twin

__all__ = ["LEAKS", "Duplicate", "Leaks", "Twin", "find_leaks"]
