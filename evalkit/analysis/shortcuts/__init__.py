"""Regions and colours that draw pictures to a wrong class."""

from evalkit.analysis.shortcuts.report import SHORTCUTS, Shortcut

__all__ = ["SHORTCUTS", "Shortcut"]
