"""Which column plays which role: from the flags, else from the names, checked against the values."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError, listing
from evalkit.runs import arrow, headers, labels
from evalkit.runs.families import Family, find_family, named_family
from evalkit.runs.options import ReadOptions
from evalkit.runs.splits import split_column
from evalkit.runs.table import Table


@dataclass
class Roles:
    """Names of columns. Reading the values may still move one, such as y_pred from predicted to score."""

    target: str = ""
    predicted: str | None = None
    scores: Family | None = None  # a score a class
    score: str | None = None  # one score a row: P(positive) or top-1 confidence
    is_score_declared: bool = False  # to be the positive class's
    confidence: str | None = None
    split: str | None = None
    id: str | None = None  # when it is not a guess
    legend: dict[str, str] = field(default_factory=dict)  # class number to name, from a pair of columns
    used: set[str] = field(default_factory=set)  # every column that has a role, or repeats one that has


def claimants(table: Table, role: str, used: set[str] | frozenset[str] = frozenset()) -> list[str]:
    """The columns whose names claim a role, the best claim first."""
    claims = ((headers.claim(name), name) for name in table.names if name not in used)
    return [
        name for _, name in sorted((pair for pair in claims if pair[0].role == role), key=lambda p: p[0].rank)
    ]


def assign(table: Table, options: ReadOptions, is_run: bool, joined: Roles | None = None) -> Roles:
    """The roles that decide the numbers. `joined` is set when the truth came from a second file.

    In a run directory (`is_run`), the format's own names win, and any rival is metadata.
    """
    if weights := claimants(table, "weight"):
        raise InputError(
            f"it has a column {weights[0]}, but runs are unweighted; only MetricLogger takes weights. "
            f"To count every row once, use --drop {weights[0]}."
        )
    return _Casting(table, options, is_run).cast(joined)


def truth_column(table: Table, options: ReadOptions) -> Roles:
    """Only the role of the true labels, for a file that holds no predictions."""
    casting = _Casting(table, options, is_run=False)
    casting.roles.target = casting.as_labels(casting.flagged("target") or casting.target([]))
    return casting.roles


class _Casting:
    def __init__(self, table: Table, options: ReadOptions, is_run: bool):
        self.table, self.options, self.is_run = table, options, is_run
        self.roles = Roles(split=split_column(table))
        self.used = self.roles.used

    def cast(self, joined: Roles | None) -> Roles:
        table, roles, options = self.table, self.roles, self.options
        target = self.flagged("target") if joined is None else joined.target
        roles.predicted, roles.confidence = self.flagged("predicted"), self.flagged("confidence")
        roles.id = self.flagged("id")
        if joined is not None:
            roles.id, roles.legend = joined.id, joined.legend
        if options.scores is not None:
            self._set_scores(named_family(table, str(options.scores)))
            roles.is_score_declared = True
        self._use(target, roles.split, roles.id)
        paired = self._paired() if target is None else []
        roles.target = self.as_labels(target or roles.target or self.target(paired))
        self._predictions(paired, joined is not None)
        if roles.predicted is None and roles.scores is None and roles.score is None:
            raise InputError(
                f"no column looks like the predictions. Name it with --predicted, or the scores with "
                f"--scores. {table.listed()}"
            )
        return roles

    def _use(self, *names: str | None) -> None:
        self.used.update(name for name in names if name is not None)

    def flagged(self, role: str) -> str | None:
        wanted = getattr(self.options, role)
        name = None if wanted is None else self.table.find(wanted, f"--{role}")
        if name in self.used:
            raise InputError(f"two flags name the column {name}. Each role needs a column of its own.")
        self._use(name)
        return name

    def _free(self, role: str) -> list[str]:
        return claimants(self.table, role, self.used)

    def _set_scores(self, family: Family) -> None:
        if len(family.columns) == 1 and self.table.axes(family.columns[0]) == 1:
            self.roles.score = family.columns[0]
        else:
            self.roles.scores = family
        self._use(*family.columns)

    def _paired(self) -> list[str]:
        """Truth and predictions that share a domain word, as in Rent Actual and Rent Predicted."""
        if any(headers.claim(name).rank < 2 for name in self._free("target")):
            return []
        pairs = _domain_pairs([name for name in self.table.names if name not in self.used])
        if len(pairs) < 2:
            return [name for sides in pairs.values() for side in sides for name in side]
        true, guessed = ([sides[i][0] for sides in pairs.values()] for i in (0, 1))
        samples = [self.table.sample_numbers(name) for name in true]
        if not all(values is not None and np.isin(values, (0, 1)).all() for values in samples):
            raise InputError(
                f"it holds several outputs: {listing(true)}. Choose one with --target and --predicted. "
                "(Input that is multi-label is not supported.)"
            )
        self.roles.target = listing(true, most=3)
        self.table.columns[self.roles.target] = labels.hot_labels(self.table, true, list(pairs))
        self._set_scores(Family(tuple(guessed), tuple(pairs)))
        self._use(*true)
        return []

    def target(self, paired: list[str]) -> str:
        found = [name for name in paired if not headers.says(name, "PRED")] or self._free("target")
        if not found:
            raise InputError(
                "no column looks like the true labels. Name it with --target, and the predictions with "
                f"--predicted; or give a file of true labels with --truth. {self.table.listed()}"
            )
        return self._only(found, "the true labels", "--target")

    def as_labels(self, name: str) -> str:
        self._use(name)
        if self.table.axes(name) > 1:
            if (self.options.task or "") == "regression":
                raise InputError(f"{name} has several values a row. Evaluate one output at a time.")
            self.table.columns[name] = labels.hot_labels(self.table, [name])
        return name

    def _predictions(self, paired: list[str], joined: bool) -> None:
        table, roles = self.table, self.roles
        if roles.predicted is not None and table.axes(roles.predicted) > 1:
            self._wide_predictions([roles.predicted])
        if roles.scores is None and roles.score is None:
            self._wide_predictions(
                [n for n in self._free("predicted") + self._free("scores") if table.axes(n) > 1]
            )
        if roles.scores is None and roles.score is None and not self._has_own_names():
            family, spare = find_family(table, roles.target, self.used, self.options)
            self._use(*spare)
            if family is not None:
                self._set_scores(family)
        if roles.predicted is None:
            self._predicted([name for name in paired if name not in self.used and headers.says(name, "PRED")])
        if roles.predicted is None and joined:
            self._beside_truth()
        if roles.confidence is None:
            roles.confidence = self._number("confidence", "top-1 confidence", "--confidence")
        if roles.scores is None and roles.score is None:
            roles.score = self._number("scores", "the score", "--scores")
        if roles.predicted is None and roles.scores is None and roles.score is None and joined:
            self._lone_column()

    def _has_own_names(self) -> bool:
        """RunWriter's other columns are metadata, whatever they are called."""
        return (
            self.is_run
            and self.roles.target == "target"
            and "predicted" in self.table.names
            and self.table.marks is None
        )

    def _wide_predictions(self, found: list[str]) -> None:
        """Lists under a name such as predictions are scores, unless they are one-hot rows."""
        table, roles = self.table, self.roles
        self._use(*found)
        for name in [
            name for name in found if name == roles.predicted or headers.claim(name).role == "predicted"
        ]:
            roles.predicted = None if name == roles.predicted else roles.predicted
            if _holds_integer_lists(table, name):
                table.columns[name] = labels.hot_labels(table, [name])
                roles.predicted = name
                found.remove(name)
        if found:
            roles.scores = Family((self._one_kind(found, "the scores"),), None)

    def _one_kind(self, found: list[str], what: str, flag: str = "--scores") -> str:
        """Probabilities beside their logits are one reading; two columns of one kind are two."""
        if self.is_run and (own := [name for name in found if headers.claim(name).rank == 0]):
            found = own
        logits = [name for name in found if headers.says(name, "LOGIT")]
        if len(logits) == 1 and len(found) == 2:
            found = [name for name in found if name not in logits]
        if len(found) > 1:
            raise _ambiguous(found, what, flag)
        return found[0]

    def _predicted(self, paired: list[str]) -> None:
        table, roles = self.table, self.roles
        found = [name for name in paired or self._free("predicted") if table.axes(name) == 1]
        if roles.scores is not None or roles.score is not None:
            # Beside scores, only a clear name is the prediction, and only a column of labels.
            found = [n for n in found if headers.claim(n).rank < 3 and not table.holds_fractions(n)]
        fractional = [name for name in found if table.holds_fractions(name)]
        if len(fractional) == 1 < len(found) and not table.holds_fractions(roles.target):
            values = table.sample_numbers(fractional[0])
            if values is not None and values.min() >= 0 and values.max() <= 1:
                self._set_scores(Family((fractional[0],), None))
                found.remove(fractional[0])
        if found:
            roles.predicted = self._only(found, "the predictions", "--predicted")

    def _beside_truth(self) -> None:
        """With the truth in a second file, a column called label holds the predictions."""
        neutral = [
            name
            for name in self._free("target")
            if headers.words(name) in ("target", "expected")
            or not (headers.says(name, "TRUE") or headers.says(name, "REAL"))
        ]
        # Beside scores it may as well be a copy of the truth, which would look like a perfect model.
        if neutral and self.roles.scores is None:
            self._take_prediction(self._only(neutral, "the predictions", "--predicted"))

    def _lone_column(self) -> None:
        rest = [
            n
            for n in self.table.names
            if n not in self.used | self.table.brought and not headers.claim(n).role
        ]
        namesake = [name for name in rest if self.roles.target.startswith(f"{name} in ")]
        if len(namesake or rest) == 1:
            self._take_prediction((namesake or rest)[0])

    def _take_prediction(self, name: str) -> None:
        self.roles.predicted = name
        self._use(name)
        if self.table.axes(name) > 1:
            self._wide_predictions([name])

    def _number(self, role: str, what: str, flag: str) -> str | None:
        found = [name for name in self._free(role) if self.table.axes(name) == 1]
        found = [
            name for name in found if self.table.holds_numbers(name) or self.table.sample(name).null_count
        ]
        if self._has_own_names() or self.roles.scores is not None:
            found = [name for name in found if headers.claim(name).rank == 0]
        if not found:
            return None
        rank = headers.claim(found[0]).rank
        best = [name for name in found if headers.claim(name).rank <= max(rank, 1)]
        if rank == 3 and len(best) > 1 and self.roles.predicted is not None:
            return None
        self._use(*best)
        return self._one_kind(best, what, flag)

    def _only(self, found: list[str], what: str, flag: str) -> str:
        """The one column for a role. Others may repeat it, name its numbers, or plainly be something else."""
        chosen, *others = found
        rank = headers.claim(chosen).rank
        self._use(chosen)
        if self.is_run and rank == 0:
            return chosen
        rivals = []
        for other in others:
            is_equal_claim = headers.claim(other).rank <= max(rank, 1)
            if self.table.axes(chosen) > 1 or self.table.axes(other) > 1:
                rivals += [other] * is_equal_claim
            elif (numbers := self._twin(chosen, other)) is not None:
                self._use(other)
                chosen = numbers
            elif is_equal_claim or _alike(self.table, chosen, other):
                rivals.append(other)
        if rivals:
            raise _ambiguous([chosen, *rivals], what, flag)
        return chosen

    def _twin(self, one: str, other: str) -> str | None:
        """Of two columns that say the same, the one to read: numbers, which no two classes share."""
        if self.table.column(one).equals(self.table.column(other)):
            return one
        if headers.stem(one) != headers.stem(other) or any(map(self.table.holds_fractions, (one, other))):
            return None
        pair = [labels.labels_of(name, self.table.column(name)) for name in (one, other)]
        if pair[0].names == pair[1].names and np.array_equal(pair[0].codes, pair[1].codes):
            return one
        for numbers, names in (pair, pair[::-1]):
            if legend := labels.legend_of(numbers, names):
                for number, name in legend.items():
                    if self.roles.legend.setdefault(number, name) != name:
                        raise InputError(
                            f"class {number} is {name!r} in {names.column}, but {self.roles.legend[number]!r} in "
                            "the truth. Name the columns to compare with --target and --predicted."
                        )
                return numbers.column
        return None


def _ambiguous(names: list[str], what: str, flag: str) -> InputError:
    return InputError(f"{listing(names, most=12)} could each be {what}. Choose one with {flag}.")


def _alike(table: Table, one: str, other: str) -> bool:
    """Whether a column with a weaker claim holds the same kind of values."""
    if table.holds_fractions(one) or table.holds_fractions(other):
        return table.holds_fractions(one) and table.holds_fractions(other)
    known, cells = (
        [labels.spelling(v) for v in table.sample(name).drop_null().to_pylist()] for name in (one, other)
    )
    return bool(cells) and 2 * len(set(cells) & set(known)) > len(set(cells))


def _domain_pairs(names: list[str]) -> dict[str, tuple[list[str], list[str]]]:
    sides: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name in names:
        stem = headers.stem(name)
        if headers.says(name, "PRED"):
            sides[stem][1].append(name)
        elif stem and not any(headers.says(name, word) for word in ("PROB", "LOGIT", "CONF")):
            sides[stem][0].append(name)
    return {stem: pair for stem, pair in sides.items() if all(pair)}


def _holds_integer_lists(table: Table, name: str) -> bool:
    column = table.columns[name]
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "biu"
    if arrow.is_list(column.type):
        return not pa.types.is_floating(column.type.value_type)
    return not arrow.matches(table.sample(name), r"[.]|\de|inf").any()
