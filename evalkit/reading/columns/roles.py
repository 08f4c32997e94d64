"""Which column plays which role: from the flags, else from the names, checked against the values."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from evalkit.errors import InputError, listing
from evalkit.reading import headers
from evalkit.reading.columns import labels, rivals
from evalkit.reading.columns.families import Family, find_family, named_family
from evalkit.reading.columns.splits import split_column, split_from_flags
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table

OWN_OUTPUTS = ("predicted", "scores", "probs", "logits")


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

    @property
    def has_scores(self) -> bool:
        return self.scores is not None or self.score is not None


def claimants(table: Table, role: str, used: Collection[str] = ()) -> list[str]:
    """The columns whose names claim a role, the best claim first."""
    found = [name for name in table.names if name not in used and headers.claim(name).role == role]
    return sorted(found, key=lambda name: headers.claim(name).rank)


def assign(table: Table, options: ReadOptions, is_run: bool, joined: Roles | None = None) -> Roles:
    """The roles that decide the numbers. `joined` holds those that a second file of truth has settled.

    Where a run (`is_run`) uses the format's own names, any other column is metadata whatever its name.
    """
    if weights := claimants(table, "weight"):
        raise InputError(
            f"it has a column {weights[0]}, but runs are unweighted; only MetricLogger takes weights. "
            f"To count every row once, use --drop {weights[0]}."
        )
    is_strict = is_run and "target" in table.columns and any(name in table.columns for name in OWN_OUTPUTS)
    return _Casting(table, options, joined or Roles(), is_strict).cast()


def truth_column(table: Table, options: ReadOptions) -> Roles:
    """Only the role of the true labels, for a file that holds no predictions."""
    casting = _Casting(table, options, Roles(), is_strict=False)
    casting.roles.target = casting.flagged("target") or ""
    casting.find_target([])
    return casting.roles


class _Casting:
    """Gives out the roles one after another, each to a column that has none yet."""

    def __init__(self, table: Table, options: ReadOptions, roles: Roles, is_strict: bool):
        self.table, self.options, self.roles, self.is_strict = table, options, roles, is_strict

    def cast(self) -> Roles:
        table, roles = self.table, self.roles
        self._follow_flags()
        paired = [] if roles.target else self._paired()
        self.find_target([name for name in paired if not headers.says(name, "PRED")])
        self._find_scores()
        if roles.predicted is None:
            self._find_predicted([name for name in paired if name not in roles.used])
        if roles.predicted is None:
            self._consider_label()
        roles.confidence = roles.confidence or self._number("confidence", "the confidence", "--confidence")
        if not roles.has_scores:
            roles.score = self._number("scores", "the score", "--scores")
        if roles.predicted is None and not roles.has_scores and not self._take_lone_column():
            raise InputError(
                "no column looks like the predictions. Name it with --predicted, or the scores with "
                f"--scores. {table.listed()}"
            )
        return roles

    def _use(self, *names: str | None) -> None:
        self.roles.used.update(name for name in names if name is not None)

    def _free(self, role: str) -> list[str]:
        found = claimants(self.table, role, self.roles.used)
        return [name for name in found if not self.is_strict or headers.claim(name).rank == 0]

    def flagged(self, role: str) -> str | None:
        wanted = getattr(self.options, role)
        name = None if wanted is None else self.table.find(wanted, f"--{role}")
        if name in self.roles.used:
            raise InputError(f"two flags name the column {name}. Each role needs a column of its own.")
        self._use(name)
        return name

    def _follow_flags(self) -> None:
        roles = self.roles
        roles.target = roles.target or self.flagged("target") or ""
        roles.predicted, roles.confidence = self.flagged("predicted"), self.flagged("confidence")
        roles.id = roles.id if self.options.id is None else self.flagged("id")
        roles.split = split_column(self.table, roles.used)
        if roles.split is None and not self.is_strict:
            roles.split = split_from_flags(self.table, roles.used, self.options.split)
        self._use(roles.split, roles.id)
        if self.options.scores is not None:
            self._set_scores(named_family(self.table, str(self.options.scores)))
            roles.is_score_declared = True

    def _set_scores(self, family: Family) -> None:
        if len(family.columns) == 1 and self.table.axes(family.columns[0]) == 1:
            self.roles.score = family.columns[0]
        else:
            self.roles.scores = family
        self._use(*family.columns)

    def _one_label(self, names: list[str], what: str, flag: str) -> str:
        chosen, twins = rivals.one_label(self.table, names, self.roles.legend, what, flag)
        self._use(*twins)
        return chosen

    def _paired(self) -> list[str]:
        """Truth and predictions that share a domain word, as in Rent Actual and Rent Predicted."""
        if any(headers.claim(name).rank < 2 for name in self._free("target") + self._free("predicted")):
            return []
        pairs = _domain_pairs([name for name in self.table.names if name not in self.roles.used])
        if len(pairs) < 2:
            return [name for sides in pairs.values() for side in sides for name in side]
        true, guessed = ([sides[i][0] for sides in pairs.values()] for i in (0, 1))
        if not all(map(self.table.holds_flags, true)):
            raise InputError(
                f"it holds several outputs, {listing(true)}, and {labels.MULTI_LABEL}. "
                "Choose one with --target and --predicted."
            )
        self.roles.target = self._collapsed(true, list(pairs))
        if all(map(self.table.holds_flags, guessed)):
            self.roles.predicted = self._collapsed(guessed, list(pairs))
        else:
            self._set_scores(Family(tuple(guessed), tuple(pairs)))
        return []

    def _collapsed(self, columns: list[str], classes: list[str] | None = None) -> str:
        """Add one-hot columns to the table as a column of labels, and give its name."""
        name = listing(columns, most=3)
        self.table.columns[name] = labels.hot_labels(self.table, columns, classes)
        self._use(name, *columns)
        return name

    def find_target(self, paired: list[str]) -> None:
        roles = self.roles
        if not roles.target:
            if not (found := paired or self._free("target") or self._domain_target()):
                raise InputError(
                    "no column looks like the true labels. Name it with --target, and the predictions with "
                    f"--predicted; or give a file of true labels with --truth. {self.table.listed()}"
                )
            roles.target = self._one_label(found, "the true labels", "--target")
        self._use(roles.target)
        if self.table.axes(roles.target) > 1:
            if self.options.task == "regression":
                raise InputError(f"{roles.target} has several values a row. Evaluate one output at a time.")
            self._collapsed([roles.target])

    def _domain_target(self) -> list[str]:
        """Failing any other: a column such as species that holds the names of the predicted classes."""
        table = self.table
        guessed = list(filter(table.holds_text, self._free("predicted")))[:1]
        named = [n for n in table.names if n not in self.roles.used and headers.is_only(n, "SUBJECT")]
        return [n for n in named if guessed and table.holds_text(n) and rivals.alike(table, n, guessed[0])]

    def _find_scores(self) -> None:
        table, roles = self.table, self.roles
        if roles.predicted is not None and table.axes(roles.predicted) > 1:
            self._take_prediction(roles.predicted)
        wide = [name for name in self._free("scores") + self._free("predicted") if table.axes(name) > 1]
        self._use(*wide)
        if wide and not roles.has_scores:
            name = rivals.one_score(wide)
            if headers.claim(name).role == "predicted" and roles.predicted is None:
                self._take_prediction(name)
            else:
                self._set_scores(Family((name,), None))
        if not roles.has_scores and not self._free_own_score():
            family, columns = find_family(table, roles.target, roles.used, self.options)
            self._use(*columns)
            if family is not None:
                self._set_scores(family)

    def _free_own_score(self) -> bool:
        return self.is_strict and bool(self._free("scores"))

    def _take_prediction(self, name: str) -> None:
        """Lists under a name such as predictions are scores, unless they are one-hot rows."""
        self._use(name)
        self.roles.predicted = name
        if self.table.axes(name) == 1:
            return
        if self.table.holds_integer_lists(name):
            self._collapsed([name])
        elif self.roles.has_scores:
            raise InputError(f"{name} has several values a row. Name one set of scores, with --scores.")
        else:
            self.roles.predicted = None
            self._set_scores(Family((name,), None))

    def _find_predicted(self, paired: list[str]) -> None:
        table, roles = self.table, self.roles
        found = [name for name in paired or self._free("predicted") if table.axes(name) == 1]
        found = [name for name in found if not paired or headers.says(name, "PRED")]
        fractional = [name for name in found if table.holds_fractions(name)]
        is_lone_score = len(fractional) == 1 < len(found) and table.holds_probabilities(fractional[0])
        if is_lone_score and not roles.has_scores and not table.holds_fractions(roles.target):
            self._set_scores(Family((fractional[0],), None))  # y_pred beside y_pred_label
        if roles.has_scores:
            found = [name for name in found if headers.claim(name).rank != 3 and name not in fractional]
        if found:
            roles.predicted = self._one_label(found, "the predictions", "--predicted")

    def _consider_label(self) -> None:
        """Once the truth is known to be elsewhere, a column with a name like label may be the predictions."""
        table, roles = self.table, self.roles
        neutral = [name for name in self._free("target") if not headers.is_only_truth(name)]
        # Beside full scores it is as likely a copy of the truth, which would look like a perfect model.
        if not neutral or roles.scores is not None or self.is_strict:
            return
        if self.options.truth is not None:
            self._take_prediction(self._one_label(neutral, "the predictions", "--predicted"))
        elif table.axes(neutral[0]) == 1 and rivals.alike(table, roles.target, neutral[0]):
            raise InputError(
                f"{neutral[0]} could be the predictions, or other true labels. "
                f"Say which with --predicted {neutral[0]} or --drop {neutral[0]}."
            )

    def _take_lone_column(self) -> bool:
        """With the truth in a second file: its namesake, or the only column beside the id."""
        taken = self.roles.used | self.table.brought
        rest = [name for name in self.table.names if name not in taken and not headers.claim(name).role]
        rest = [name for name in rest if self.roles.target.startswith(f"{name} in ")] or rest
        if self.options.truth is None or len(rest) != 1:
            return False
        self._take_prediction(rest[0])
        return True

    def _number(self, role: str, what: str, flag: str) -> str | None:
        found = rivals.best_claims([name for name in self._free(role) if self.table.may_hold_numbers(name)])
        is_vague = bool(found) and headers.claim(found[0]).rank > 1
        if is_vague and self.roles.scores is not None:
            return None
        if len(found) > 1 and headers.claim(found[0]).rank == 3 and self.roles.predicted is not None:
            return None  # credit_score and quality_score
        self._use(*found)
        return rivals.one_score(found, what, flag) if found else None


def _domain_pairs(names: list[str]) -> dict[str, tuple[list[str], list[str]]]:
    """For each domain word that both have: the columns without a word for prediction, and those with one."""
    sides: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name in names:
        stem = headers.stem(name)
        if headers.says(name, "PRED"):
            sides[stem][1].append(name)
        elif stem and not any(headers.says(name, word) for word in ("PROB", "LOGIT", "CONF")):
            sides[stem][0].append(name)
    return {stem: pair for stem, pair in sides.items() if all(pair)}
