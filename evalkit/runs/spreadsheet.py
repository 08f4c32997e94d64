"""Text that a spreadsheet would run as a formula is written behind an apostrophe, and read back without."""

import pyarrow.compute as pc

from evalkit.runs.arrow import Column

# Apostrophes before a formula count as part of it, so that escaping can be undone exactly.
_FORMULA = r"'*(?:[\t\r\n]|\s*[=+\-@])"
_NUMBER = r"-[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"


def escape(text: Column) -> Column:
    """Make an Arrow column of strings safe in a CSV file. Negative numbers, such as -1, stay as they are."""
    escaped = pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(text, f"^{_NUMBER}$"), text, escaped)


def unescape(text: Column) -> Column:
    """Undo `escape`."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1", max_replacements=1)
