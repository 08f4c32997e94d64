"""Pictures that appear twice: in two splits, or under two labels."""

from evalkit.analysis.leaks.finder import LEAKS, Duplicate, Leaks, Twin, find_leaks

__all__ = ["LEAKS", "Duplicate", "Leaks", "Twin", "find_leaks"]
