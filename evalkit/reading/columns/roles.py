"""Which column plays which role: from the flags, else from the names, checked against the values."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from evalkit.errors import Advice, InputError, listing
from evalkit.reading import headers
from evalkit.reading.columns import binary, labels, ranked, rivals, suggestions
from evalkit.reading.columns.families import Family, find_family, named_family
from evalkit.reading.columns.splits import split_column, split_from_flags
from evalkit.reading.headers import Rank
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table, loose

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
    sampling: set[str] = field(default_factory=set)  # those of `used` that stay in the metadata
    notes: list[str] = field(default_factory=list)

    @property
    def has_scores(self) -> bool:
        return self.scores is not None or self.score is not None


def candidates(table: Table, role: str, used: Collection[str] = ()) -> list[str]:
    """The columns whose names claim a role, the best claim first."""
    found = [name for name in table.names if name not in used and headers.claim(name).role == role]
    return sorted(found, key=headers.rank)


def assign(table: Table, options: ReadOptions, is_run: bool, joined: Roles | None = None) -> Roles:
    """The roles that decide the numbers. `joined` holds those that a second file of truth has settled.

    Where a run (`is_run`) uses the format's own names, any other column is metadata whatever its name.
    """
    is_strict = is_run and "target" in table.columns and any(name in table.columns for name in OWN_OUTPUTS)
    roles = joined or Roles()
    roles.sampling = sampling_columns(table, options)
    roles.used.update(roles.sampling)
    return RoleResolver(table, options, roles, is_strict).resolve()


def assign_context(table: Table, options: ReadOptions, roles: Roles) -> Roles:
    """Add only the roles of the id and the split, for a table whose labels have their own reader."""
    roles.sampling = sampling_columns(table, options)
    roles.used.update(roles.sampling)
    RoleResolver(table, options, roles, is_strict=False).find_id_and_split()
    return roles


def sampling_columns(table: Table, options: ReadOptions) -> set[str]:
    """The columns of weights, groups and folds. They are metadata, whatever their names suggest."""
    named = {loose(name) for name in (options.weight, options.group, options.fold) if isinstance(name, str)}
    return {name for name in table.names if loose(name) in named} | set(candidates(table, "weight"))


def truth_column(table: Table, options: ReadOptions) -> Roles:
    """Only the role of the true labels, for a file that holds no predictions."""
    return RoleResolver(table, options, Roles(), is_strict=False).resolve_truth()


def spare_note(error: InputError) -> str:
    return f"The predictions are scored without some other columns: {error}"


class RoleResolver:
    """Gives out the roles one after another, each to a column that has none yet."""

    def __init__(self, table: Table, options: ReadOptions, roles: Roles, is_strict: bool):
        self.table = table
        self.options = options
        self.roles = roles
        self.is_strict = is_strict  # only the run format's own names count
        self.has_outputs = True  # False for a file of truth

    def resolve(self) -> Roles:
        roles = self.roles
        self._follow_flags()
        if not self.is_strict:
            with self._unless_spare():
                self._find_ranking()
        paired = [] if roles.target else self._paired()
        self._find_target([name for name in paired if not headers.says(name, "PRED")])
        if roles.predicted is not None:
            self._take_prediction(roles.predicted)
        with self._unless_spare():
            self._find_class_scores()
        if roles.predicted is None:
            self._find_predicted([name for name in paired if name not in roles.used])
        if roles.predicted is None and self.options.scores is None:
            self._consider_label()
        with self._unless_spare():
            roles.confidence = roles.confidence or self._find_number("confidence")
        if not roles.has_scores and not roles.notes:
            with self._unless_spare():
                roles.score = self._find_number("scores")
        if roles.predicted is None and not roles.has_scores and (responses := self._responses()):
            self._take_prediction(self._choose_prediction(responses))
        if roles.predicted is None and not roles.has_scores and not self._take_lone_column():
            advice = suggestions.column_advice(self.table, self.options, [roles.target], self._unused())
            raise InputError(
                t"no column looks like the predictions. Name it with {advice or '--predicted'}, or the scores "
                t"with --scores. {self.table.listed()}"
            )
        return roles

    def resolve_truth(self) -> Roles:
        self.has_outputs = False
        self.roles.target = self._flagged("target") or ""
        self._find_target([])
        return self.roles

    @contextmanager
    def _unless_spare(self) -> Iterator[None]:
        """Once a flag names the predictions, a question about other outputs is only a note."""
        try:
            yield
        except InputError as error:
            if self.options.predicted is None:
                raise
            self.roles.notes.append(spare_note(error))

    def _use(self, *names: str | None) -> None:
        self.roles.used.update(name for name in names if name is not None)

    def _unused(self) -> list[str]:
        return [name for name in self.table.names if name not in self.roles.used]

    def _free(self, role: str) -> list[str]:
        found = candidates(self.table, role, self.roles.used)
        return [name for name in found if not self.is_strict or headers.rank(name) is Rank.OWN]

    def _flagged(self, role: str) -> str | None:
        wanted = getattr(self.options, role)
        name = None if wanted is None else self.table.find(wanted, f"--{role}")
        if name in self.roles.used:
            raise InputError(f"two flags name the column {name}. Each role needs a column of its own.")
        self._use(name)
        return name

    def _follow_flags(self) -> None:
        roles = self.roles
        roles.target = roles.target or self._flagged("target") or ""
        roles.predicted, roles.confidence = self._flagged("predicted"), self._flagged("confidence")
        self.find_id_and_split()
        if self.options.scores is not None:
            self._set_scores(named_family(self.table, str(self.options.scores)))
            roles.is_score_declared = True

    def find_id_and_split(self) -> None:
        roles = self.roles
        roles.id = roles.id or self._flagged("id")
        roles.split = split_column(self.table, roles.used)
        if roles.split is None and not self.is_strict:
            roles.split = split_from_flags(self.table, roles.used, self.options.split)
        self._use(roles.split, roles.id)

    def _set_scores(self, family: Family) -> None:
        if len(family.columns) == 1 and self.table.axes(family.columns[0]) == 1:
            self.roles.score = family.columns[0]
        else:
            self.roles.scores = family
        self._use(*family.columns)

    def _find_ranking(self) -> None:
        """Lists of classes beside lists of their scores, in an order of each row's own."""
        table, roles = self.table, self.roles
        named = [*(roles.scores.columns if roles.scores else ()), *filter(None, [roles.predicted])]
        ranking = ranked.find_ranking(table, [*named, *self._unused()])
        if ranking is None or (roles.has_scores and ranking.columns[1] not in named):
            return
        self._use(*ranking.columns)
        if roles.predicted in ranking.columns:
            roles.predicted = None
        if ranking.is_complete:
            added = ranked.add_score_columns(table, ranking)
            self._set_scores(Family(tuple(added), tuple(added.values())))
            return
        best, score = ranked.add_best_columns(table, ranking)
        self._use(best, score)
        roles.scores = None
        if roles.predicted is None:
            roles.predicted = best
            if roles.confidence is None and table.holds_probabilities(score):
                roles.confidence = score

    def _paired(self) -> list[str]:
        """Truth and predictions that share a domain word, as in Rent Actual and Rent Predicted."""
        if any(headers.rank(name) <= Rank.PLAIN for name in self._free("target") + self._free("predicted")):
            return []
        pairs = _domain_pairs(self._unused())
        if len(pairs) < 2:
            return [name for truths, predictions in pairs.values() for name in truths + predictions]
        true = [truths[0] for truths, _ in pairs.values()]
        guessed = [predictions[0] for _, predictions in pairs.values()]
        if not all(map(self.table.holds_flags, true)):
            advice = [Advice(target=one, predicted=other) for one, other in zip(true, guessed, strict=True)]
            raise InputError(t"it holds several outputs, {listing(true)}. Choose one with {advice[:5]}.")
        self.roles.target = self._collapsed(true, list(pairs))
        if all(map(self.table.holds_flags, guessed)):
            self.roles.predicted = self._collapsed(guessed, list(pairs))
        else:
            self._set_scores(Family(tuple(guessed), tuple(pairs)))
        return []

    def _collapsed(self, columns: list[str], classes: list[str] | None = None) -> str:
        """Add one-hot columns to the table as a column of labels, and give its name."""
        name = listing(columns, most=3)
        self.table.columns[name] = labels.hot_labels(
            self.table, columns, classes, self.options.task is not None
        )
        self._use(name, *columns)
        return name

    def _find_target(self, paired: list[str]) -> None:
        roles = self.roles
        if not roles.target:
            found = paired or self._answer_key() or self._free("target") or self._domain_target()
            if not found:
                advice = (
                    self._agreeing_truths(self._unused()) or "--target, and the predictions with --predicted"
                )
                raise InputError(
                    t"no column looks like the true labels. Name it with {advice}; or give a file of true "
                    t"labels with --truth. {self.table.listed()}"
                )
            choice = rivals.choose_labels(self.table, found, roles.legend)
            if choice.rivals:
                names = [choice.chosen, *choice.rivals]
                advice = self._agreeing_truths(names) or self._target_advice(names)
                raise rivals.ambiguity_error(names, "the true labels", advice)
            roles.target = choice.chosen
            self._use(*choice.twins)
        self._use(roles.target)
        if self.table.axes(roles.target) > 1:
            if self.options.task == "regression":
                raise InputError(f"{roles.target} has several values a row. Evaluate one output at a time.")
            self._collapsed([roles.target])

    def _likely_predictions(self) -> list[str]:
        return self._free("predicted") if self.roles.predicted is None else [self.roles.predicted]

    def _agreeing_truths(self, truths: list[str]) -> list[Advice]:
        """Each of `truths` that the scores or some column seem to predict, with that column."""
        predictions = self._likely_predictions()
        if not self.has_outputs:
            return []
        if not predictions and (scores := self._likely_class_scores()):
            return suggestions.truth_advice(self.table, truths, scores)
        return suggestions.column_advice(self.table, self.options, truths, predictions or self._unused())

    def _likely_class_scores(self) -> list[str]:
        """Columns that would hold a score for every class, going by their headers and shapes alone."""
        if self.roles.scores is not None:
            return list(self.roles.scores.columns)
        scores = self._free("scores")
        lists = [name for name in scores if self.table.axes(name) > 1]
        per_class = [name for name in scores if headers.per_class(name)]
        return lists[:1] or (per_class if len(per_class) > 1 else [])

    def _target_advice(self, truths: list[str]) -> list[Advice] | str:
        """Each of `truths` that is not a copy of the predictions."""
        for predicted in self._likely_predictions()[:1]:
            truths = [name for name in truths if not suggestions.is_copy(self.table, name, predicted)]
        return [Advice(target=name) for name in truths[:5]] or "--target"

    def _domain_target(self) -> list[str]:
        """Failing any other: a column such as species that holds the names of the predicted classes."""
        table = self.table
        predicted = next(filter(table.holds_text, self._free("predicted")), None)
        if predicted is None:
            return []
        named = [name for name in self._unused() if headers.is_only(name, "SUBJECT")]
        return [name for name in named if table.holds_text(name) and rivals.alike(table, name, predicted)]

    def _answer_key(self) -> list[str]:
        """The column answer, unless the predictions copy it or another column is more like the truth."""
        table = self.table
        keys = [name for name in self._unused() if headers.is_only(name, "ANSWER") and table.axes(name) == 1]
        predicted = next(iter(self._likely_predictions() or self._responses()), None)
        if not keys or predicted is None:
            return []
        for name in self._free("target") + self._domain_target():
            if headers.claim(name).role == "target" and headers.rank(name) < Rank.VAGUE:
                return []
            if rivals.alike(table, predicted, name):
                return []
        return [name for name in keys if not suggestions.is_copy(table, name, predicted)]

    def _responses(self) -> list[str]:
        """Columns such as response, which are the predictions only where nothing else is."""
        named = [name for name in self._unused() if headers.is_only(name, "RESPONSE")]
        return [name for name in named if self.table.axes(name) == 1]

    def _find_class_scores(self) -> None:
        """A score for every class: a column of lists, or else a family of columns."""
        table, roles = self.table, self.roles
        lists = [name for name in self._free("scores") + self._free("predicted") if table.axes(name) > 1]
        self._use(*lists)
        if lists and not roles.has_scores:
            name, *others = rivals.distinct_scores(lists)
            if others:
                advice = [Advice(scores=each) for each in (name, *others)]
                raise rivals.ambiguity_error([name, *others], "the scores", advice[:5])
            if headers.claim(name).role == "predicted" and roles.predicted is None:
                self._take_prediction(name)
            else:
                self._set_scores(Family((name,), None))
        has_own_score = self.is_strict and bool(self._free("scores"))
        if not roles.has_scores and not has_own_score:
            family, columns = find_family(table, roles.target, roles.used, self.options)
            self._use(*columns)
            if family is not None:
                self._set_scores(family)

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
            found = [
                name for name in found if headers.rank(name) is not Rank.VAGUE and name not in fractional
            ]
        if found:
            roles.predicted = self._choose_prediction(found)

    def _choose_prediction(self, names: list[str]) -> str:
        try:
            choice = rivals.choose_labels(self.table, names, self.roles.legend)
        except rivals.LegendError as error:
            truths = filter(self.table.holds_text, candidates(self.table, "target"))
            predictions = list(filter(self.table.holds_text, names))
            advice = suggestions.column_advice(self.table, self.options, list(truths), predictions)
            raise InputError(
                t"{error} Name the columns to compare with {advice or '--target and --predicted'}."
            ) from error
        if choice.rivals:
            names = [choice.chosen, *choice.rivals]
            raise rivals.ambiguity_error(
                names, "the predictions", self._prediction_advice(names) or "--predicted"
            )
        self._use(*choice.twins)
        return choice.chosen

    def _prediction_advice(self, names: list[str]) -> list[Advice]:
        """Each of `names` that is not a copy of the truth."""
        table, target = self.table, self.roles.target
        offered = [name for name in names[:5] if not suggestions.is_copy(table, target, name)]
        return [Advice(**suggestions.prediction_options(table, target, name)) for name in offered]

    def _consider_label(self) -> None:
        """Once the truth is known to be elsewhere, a column with a name like label may be the predictions."""
        table, roles = self.table, self.roles
        neutral = [name for name in self._free("target") if not headers.is_only_truth(name)]
        # Beside full scores it is as likely a copy of the truth, which would look like a perfect model.
        if not neutral or roles.scores is not None or self.is_strict:
            return
        if self.options.truth is not None:
            self._take_prediction(self._choose_prediction(neutral))
            return
        neutral = [
            name for name in neutral if table.axes(name) == 1 and rivals.alike(table, roles.target, name)
        ]
        doubtful = [name for name in neutral if not suggestions.is_copy(table, roles.target, name)]
        if not doubtful:
            return
        advice = self._prediction_advice(doubtful)
        if self._free("scores") and self._two_classes():
            advice.append(Advice(drop=doubtful))
        else:
            others = [name for name in self._unused() if name not in doubtful]
            advice += suggestions.column_advice(table, self.options, [roles.target], others)
        raise InputError(
            t"{listing(doubtful)} could be the predictions, or other true labels. Say which with {advice}."
        )

    def _take_lone_column(self) -> bool:
        """With the truth in a second file: its namesake, or the only column beside the id."""
        own = [name for name in self._unused() if name not in self.table.brought]
        roleless = [name for name in own if not headers.claim(name).role]
        namesakes = [name for name in roleless if self.roles.target.startswith(f"{name} in ")]
        found = namesakes or roleless
        if self.options.truth is None or len(found) != 1:
            return False
        self._take_prediction(found[0])
        return True

    def _find_number(self, role: str) -> str | None:
        """The column of one number a row that is the "confidence" or the "scores"."""
        roles = self.roles
        found = rivals.best_claims([name for name in self._free(role) if self.table.may_hold_numbers(name)])
        if not found or (headers.rank(found[0]) > Rank.PLAIN and roles.scores is not None):
            return None
        if len(found) > 1 and headers.rank(found[0]) is Rank.VAGUE and roles.predicted is not None:
            return None  # credit_score and quality_score
        distinct = rivals.distinct_scores(found)
        if len(distinct) == 1:
            self._use(*found)
            return distinct[0]
        classes = self._two_classes() if role == "scores" else None
        if classes is None and roles.predicted is None and not roles.has_scores:
            return None  # none of them could stand in for the predictions, which are the question
        self._use(*found)
        if classes is None and roles.confidence is not None:
            return None  # a confidence is all that they could have been
        if classes is None:
            fractions = filter(self.table.holds_probabilities, distinct[:5])
            advice = [Advice(confidence=name) for name in fractions] or [Advice(drop=distinct)]
            raise rivals.ambiguity_error(distinct, "the confidence", advice)
        advice = [way for name in distinct[:5] for way in binary.score_advice(name, classes, self.options)]
        raise rivals.ambiguity_error(distinct, "the score", advice)

    def _two_classes(self) -> list[str] | None:
        """The true labels, if there are at most two."""
        target = self.roles.target
        if self.table.holds_fractions(target):
            return None
        names = sorted(labels.read_labels(self.table, target).names)
        return names if len(names) <= 2 else None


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
