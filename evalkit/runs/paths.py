"""Keep the author's folders out of outputs: an absolute path is cut to its last step."""

import re

import pyarrow.compute as pc

from evalkit.runs import arrow
from evalkit.runs.arrow import Column

# These patterns are read by both Python and Arrow.
_ROOT = r"(?:/[^\s/][^/]*/|~\w*[/\\]|[A-Za-z]:[/\\]|\\\\|\.\.[/\\]|file:/)"
ABSOLUTE = rf"^(?:{_ROOT}|/[^/]+\.\w+$)"
# Plainly a place on a disk, unlike the classes /m/09x0r and /Arts/Music.
ON_DISK = (
    r"^(?:/(?:home|Users|root|mnt|media|data|tmp|var|opt|srv|scratch|work|workspace|kaggle|content)/"
    r"|~\w*/|[A-Za-z]:[/\\])"
)
_HOME = r"(?i)^.*/(?:home|users)/[^/]+(?:/|$)|^~\w*/"
# A whole text that is a path may hold spaces; one inside a longer text ends at the first.
# A relative one names nobody, unless it climbs to a home folder.
_TELLING = rf"(?<!\.\.\\)(?!(?:\.\.[/\\])++(?!home|Users)){_ROOT}"
_IN_TEXT = re.compile(rf"^{_TELLING}(?:(?! -).)*|(?<![\w/.])(?!/[^\s/]*\s){_TELLING}[^\s,;'\"]*")


def last_steps(paths: Column, steps: int = 1, pattern: str = ABSOLUTE) -> Column:
    """Texts that match `pattern`, cut to their last `steps`, without any user's home folder. Others stay."""
    inside = pc.replace_substring_regex(pc.utf8_rtrim(pc.replace_substring(paths, "\\", "/"), "/"), _HOME, "")
    tails = pc.replace_substring_regex(inside, rf"(?s)^.*/((?:[^/]*/){{{steps - 1}}}[^/]*)$", r"\1")
    tails = pc.replace_substring_regex(tails, r"^(?:[A-Za-z]:|\.\.)?/+", "")
    tails = pc.replace_substring_regex(tails, "^$", "~")
    return pc.if_else(pc.match_substring_regex(paths, pattern), tails, paths)


def without_host(names: Column) -> Column:
    """URLs without their host and query, which may hold a key. Other texts stay."""
    return pc.replace_substring_regex(names, r"^\w+://[^/]*([^?#]*).*$", r"\1")


def public_name(name: str) -> str:
    """The name of a class, split or column, cut if it is a place on a disk."""
    return _last_step(name) if re.match(ON_DISK, name) else name


def cut_paths_in(text: str) -> str:
    """`text` with each absolute path in it cut."""
    return _IN_TEXT.sub(lambda path: _last_step(path[0]), text)


def _last_step(path: str) -> str:
    return last_steps(arrow.from_strings([path]))[0].as_py()
