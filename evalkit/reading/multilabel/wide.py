"""A column a label, under headers that share a word for their role: Edema, Edema_pred and prob_Edema."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from evalkit.reading import headers
from evalkit.reading.columns.labels import folded, spelling

_SEPARATOR = re.compile(r"[\s_.:-]+")
_ROLE_WORDS = {
    "scores": ("PROB", "LOGIT", "SCORE", "CONF"),
    "predicted": ("PRED", "MODEL"),
    "target": ("TRUE", "LABEL"),
}
_LONGEST_AFFIX = 3  # words


@dataclass
class ColumnGroup:
    """Columns with the same words around their labels' names."""

    role: str  # "target", "predicted" or "scores"; empty for the bare names
    columns: dict[str, str] = field(default_factory=dict)  # the label of each

    def among(self, keys: Collection[str]) -> dict[str, str]:
        """The columns for these labels, which are `folded`."""
        return {column: name for column, name in self.columns.items() if folded(name) in keys}

    @property
    def labels(self) -> set[str]:
        return set(map(folded, self.columns.values()))


def column_groups(names: Sequence[str]) -> list[ColumnGroup]:
    """Every way to group the headers. One may be in several: p_wave_pred is also the p_ of wave_pred."""
    groups: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    for column in names:
        for role, before, label, after in _splits(column):
            groups[role, before.lower(), after.lower()][column] = spelling(label) or label
    found = [ColumnGroup(role, columns) for (role, _, _), columns in groups.items()]
    return [group for i, group in enumerate(found) if group not in found[:i]]


def label_names(columns: Sequence[str]) -> list[str]:
    """The headers without the words for a role that they all share."""
    whole = [group for group in column_groups(columns) if len(group.columns) == len(columns)]
    return min((list(group.columns.values()) for group in whole), key=lambda names: len("".join(names)))


def _splits(column: str) -> Iterator[tuple[str, str, str, str]]:
    yield "", "", column, ""
    gaps = [gap.span() for gap in _SEPARATOR.finditer(column) if gap.start() > 0 and gap.end() < len(column)]
    for start, end in gaps[:_LONGEST_AFFIX]:
        is_record = column[start:end] == "."  # as nested JSON is flattened
        if role := _affix_role(column[:start]) or (headers.claim(column[:start]).role if is_record else ""):
            yield role, column[:end], column[end:], ""
    for start, end in gaps[-_LONGEST_AFFIX:]:
        if role := _affix_role(column[end:]):
            yield role, "", column[:start], column[start:]
    if (found := headers.per_class(column)) and (role := _affix_role(found[0])):
        before, _, after = column.rpartition(found[1])
        yield role, before, found[1], after


@cache
def _affix_role(affix: str) -> str:
    """The role that these words state, if they say nothing else."""
    words = headers.words(affix).replace("ground truth", "truth").split()
    roles = [
        next(
            (role for role, kinds in _ROLE_WORDS.items() if any(headers.is_only(word, k) for k in kinds)), ""
        )
        for word in words
    ]
    return next((role for role in _ROLE_WORDS if role in roles), "") if all(roles) else ""
