"""Keep the author's machine out of what gets sent around."""

import re
from collections.abc import Mapping
from typing import Any

SECRET = r"passw(or)?d|secret|credentials?|(hub|hf|api|auth|access|secret|private)[_-]?(token|key)"
# Facts that experiment trackers add, and secrets that ride along in saved command-line arguments.
PRIVATE = re.compile(
    rf"(^|[\W_])(user|user_?name|login|e?mail|author|owner|entity|host|host_?name|cwd|home|env|environ|{SECRET})$"
    r"|^token$",
    re.IGNORECASE,
)
# The same inside a text: a link's user, password and query, an e-mail address, and a flag's secret.
EMBEDDED = re.compile(
    rf"(?<=://)[^\s/]+(?=@)|(?<=[?&])[\w-]+=[^\s&]+|(?<![\w.+-])[\w.+-]+@[\w-]+(\.[^\W\d][\w-]*)+"
    rf"|--(token|[\w-]*({SECRET}))[= ]\S+",
    re.IGNORECASE,
)
# A whole value that is a path may hold spaces; one inside a longer text ends at the first.
ROOT = r"(?:file://|~\w*[/\\]|[A-Za-z]:[/\\]|\\\\|/(?=[^\s/]+/)|(?:\.\.[/\\])+(?=home\b|Users\b))"
ABSOLUTE = re.compile(rf"^{ROOT}(?:(?! -).)*|(?<![\w/:.]){ROOT}[^\s,;'\"]*")
HOME = re.compile(r"[/\\](home|Users)[/\\][^/\\]+[/\\]?$")


def public(facts: Any) -> Any:
    """JSON data without its private keys, addresses and secrets, and with each absolute path cut to its last name."""
    if isinstance(facts, Mapping):
        return {public(key): public(value) for key, value in facts.items() if not PRIVATE.search(str(key))}
    if isinstance(facts, list | tuple):
        return [public(value) for value in facts]
    return ABSOLUTE.sub(_last_name, EMBEDDED.sub("…", facts)) if isinstance(facts, str) else facts


def _last_name(path: re.Match[str]) -> str:
    return "~" if HOME.search(path[0]) else re.split(r"[/\\]", path[0].rstrip("/\\"))[-1]
