"""Columns that a slice search must leave out: identifiers, and restatements of the outcome."""

import math
import re

import numpy as np

from evalkit.analysis.ranks import ranks
from evalkit.analysis.slices.variables import FLAGS, Variable

PROBE = 4000  # rows that a column's likeness to the outcome is judged on
SOME = 500  # distinct values that its content is judged on
MANY = 20  # a column with more values than this is many-valued


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# A column called after one of these tells people apart. The others may be kinds too: "driver", "account".
_PEOPLE = _set(
    "patient user person participant student employee speaker author doctor physician radiologist nurse "
    "annotator labeler labeller rater reviewer writer applicant who"
)
_GROUPS = _PEOPLE | _set("customer subject client member account owner driver contact operator agent pid uid")
CODES = _set("id code key zip zipcode postcode")
_DONE = _set("created updated modified uploaded submitted added labeled labelled annotated reviewed checked")
_PERSONAL = _set(
    "email mail phone telephone tel fax ssn passport iban password secret surname firstname lastname "
    "fullname username nickname login address dob birthdate birthday birth mrn uuid guid url uri path "
    "filepath filename ip latitude longitude lat lon lng gps"
)
_NAMED = _GROUPS | _set("first last full given family middle maiden display real nick file")
# "email_length" and "phone_model" describe a thing without identifying it.
_MEASURES = _set("size bytes length len count num area pixels duration ms seconds tokens words chars price")
_TRAITS = _MEASURES | _set("has is type kind model brand os year country verified")
_GIVEN_NAMES = _set(
    "aaron adam ahmed aisha alan alex ali alice amanda amy ana andrea andrew ann anna anthony barbara ben "
    "bob brian carl carlos carol charles chen chris daniel dave david diana elena elizabeth emily emma eric "
    "erin eve fatima frank george grace hannah hans helen henry ivan jack james jane jason jean jennifer "
    "jessica joe john jose joseph juan julia karen kate kevin laura li linda lisa lucas luis maria marie "
    "mark mary matthew michael mike mohamed mohammed nancy noah olga oliver olivia omar patricia paul peter "
    "pierre priya rachel raj richard robert ryan sam sara sarah sofia sophie steve steven susan thomas tom "
    "wei william yuki"
)
# One such value is enough, since the page would show it.
_NEVER_SHOWN = {
    "e-mail addresses": re.compile(r"[\w.+-]@[\w-]+\.[^\W\d]"),
    "paths or links": re.compile(r"(?:^|[\s=\"'(])(?:~?/[^/\s]+/|[A-Za-z]:[\\/]|\\\\\w)|\w://", re.M),
    "phone or account numbers": re.compile(
        r"(?<![\w.-])(?:\+\d[\d ().-]{7,}\d|\(?\d{3}\)?[ .-]\d{2,4}[ .-]\d{4})(?![\w.-])"
    ),
    "network addresses": re.compile(r"^(?:\d{1,3}\.){3}\d{1,3}$", re.M),
}
_FILE = re.compile(r".+\.(?:jpe?g|png|gif|bmp|tiff?|webp|dcm|wav|mp[34]|txt|pdf|csv|json|np[yz])", re.I)
_DIGITS = re.compile(r"(?:[ ().-]*\d){7,19}")

_OUTCOMES = _set(
    "correct incorrect correctness wrong right error errors err mistake misclassified hit miss accuracy acc "
    "loss logloss nll ce xent brier residual residuals resid mse mae rmse confidence conf prob probs proba "
    "probability logit logits softmax margin entropy uncertainty pred preds predicted prediction yhat hat "
    "target truth gt label tp fp fn tn"
)
_MODIFIERS = _set(
    "is was abs absolute sq squared signed relative rel pct percent log cross model top max k y true ground "
    "class name idx index id sample per row test val score value flag"
)
# Alone, these are as likely to describe the input: a picture's entropy, a page's margin.
_AMBIGUOUS = _set("entropy margin right hit acc ce")
_SCORE_COLUMN = re.compile(r"(?:probs?|proba|probability|logits?|pred|predicted)[_ .:]", re.I)


def names_people(variable: Variable, roles: frozenset[str] = _GROUPS) -> bool:
    """True of "patient", "customer_no" and "created_by", not of "patient_age"."""
    words = variable.words
    if "by" in words and words & _DONE:
        return True
    return bool(words & roles) and words <= roles | CODES | {"name", "no", "nr", "number"}


def identifies(variable: Variable) -> str | None:
    """Why the column looks like an identifier or free text, if it does."""
    words, labels = variable.words, variable.labels
    personal = words & _PERSONAL or ("name" in words and (len(words) == 1 or words & _NAMED))
    if personal and not words & _TRAITS and labels != FLAGS:
        return "its name suggests an identifier"
    count, n = len(variable.distinct), len(variable.ordered)
    if labels is not None:
        unique = count > max(n / 3, 4) or count == n
        if content := _content(labels[:SOME] if unique else labels):
            return f"it holds {content}"
        if _are_names(variable, labels[:SOME]):
            return "it holds people's names"
    else:
        suspect = variable.integers and count > MANY and not words & _MEASURES
        if suspect and variable.distinct[0] >= 1e9 and not words & {"time", "timestamp"}:
            return "it holds phone or account numbers"
        unique = suspect and count > 0.95 * n
    return "nearly every value is different" if unique else None


def _content(labels: tuple[str, ...]) -> str | None:
    joined = "\n".join(labels)
    for content, pattern in _NEVER_SHOWN.items():
        if pattern.search(joined):
            return content
    some = labels[:: len(labels) // SOME + 1]
    half = len(some) / 2
    if sum(len(text) > 60 or text.count(" ") >= 5 for text in some) > half:
        return "free text"
    if sum(bool(_FILE.fullmatch(text)) or text.count("/") + text.count("\\") > 2 for text in some) > half:
        return "paths or links"
    if sum(bool(_DIGITS.fullmatch(text)) and len(text) > 8 for text in some) > half:
        return "phone or account numbers"
    return "people's names" if _people(some) else None


def _are_names(variable: Variable, labels: tuple[str, ...]) -> bool:
    """Under a header that speaks of people, whether the values are names or logins rather than codes."""
    if names_people(variable, _PEOPLE) and labels != FLAGS:
        return any(len(text) > 3 and not re.search(r"\d|[ _-]\w$", text) for text in labels)
    return names_people(variable) and any(" " in text and text.istitle() for text in labels)


def _people(labels: tuple[str, ...]) -> bool:
    """Many values of two or three capitalised words, or fewer among which given names are common."""
    parts = [re.findall(r"[^\s,._]+", text) for text in labels if not re.search(r"\d", text)]
    full = sum(2 <= len(words) <= 3 and all(word.istitle() for word in words) for words in parts)
    known = sum(len(words) <= 3 and not _GIVEN_NAMES.isdisjoint(map(str.lower, words)) for words in parts)
    return full > max(0.8 * len(labels), MANY) or known >= max(len(labels) / 4, 2)


class Outcome:
    """What the model did on each row, against which columns are checked."""

    def __init__(
        self,
        loss: np.ndarray,
        target: np.ndarray,
        predicted: np.ndarray | None,
        confidence: np.ndarray | None,
    ) -> None:
        self.loss, self.target, self.predicted, self.confidence = loss, target, predicted, confidence
        self.probe = np.random.default_rng(0).permutation(len(loss))[:PROBE]
        if loss.dtype == bool:  # errors are few and matter most, so as many as half the probe are errors
            wrong = np.flatnonzero(loss)
            self.probe = np.union1d(self.probe[: PROBE // 2], wrong[:: 2 * len(wrong) // PROBE + 1])

    def restated_by(self, variable: Variable) -> str | None:
        """Why the column merely restates the outcome, if it does."""
        words = variable.words
        named = words & _OUTCOMES and words <= _OUTCOMES | _MODIFIERS and not words <= _AMBIGUOUS
        if named or _SCORE_COLUMN.match(variable.name):
            return "its name suggests an outcome"
        measured = variable.labels is None and len(variable.distinct) > 2
        check = self._classification if self.loss.dtype == bool else self._regression
        copied = check(variable.values, measured)
        return copied and f"it restates {copied}"

    def _classification(self, column: np.ndarray, measured: bool) -> str | None:
        values, wrong, target = column[self.probe], self.loss[self.probe], self.target[self.probe]
        levels = _levels(values)
        if _determines(target, levels):  # a coarser grouping of the classes is no copy, and helps in pairs
            return "the target" if _determines(levels, target) else None
        if self.predicted is not None and _determines(self.predicted[self.probe], levels):
            return "the prediction"
        # The probe is rich in errors, which flatters a real weak slice: all rows have the last word.
        if _tells(values, wrong, measured) and _tells(column, self.loss, measured):
            return "whether the prediction is right"
        if measured and self.confidence is not None and self._follows_confidence(values, ~wrong, target):
            return "the confidence"
        return None

    def _follows_confidence(self, values: np.ndarray, right: np.ndarray, target: np.ndarray) -> bool:
        """On the right rows of one class, a loss, a margin and that class's score all follow confidence."""
        assert self.confidence is not None
        confidence = self.confidence[self.probe]
        commonest = right & (target == np.bincount(target).argmax())
        if any(_correlation(values[rows], confidence[rows]) > 0.95 for rows in (right, commonest)):
            return True
        return len(np.unique(confidence[np.abs(values - confidence) < 1e-7])) > MANY

    def _regression(self, column: np.ndarray, measured: bool) -> str | None:
        values, loss = column[self.probe], self.loss[self.probe]
        if not measured:
            return "the error" if _is_cut(_levels(values), loss) else None
        if max(_correlation(values, loss), _correlation(np.abs(values), loss)) > 0.9:
            return "the error"
        for name, other in (("the target", self.target), ("the prediction", self.predicted)):
            if other is not None and _correlation(values, other[self.probe]) > 0.999:
                return name
        return None


def _correlation(values: np.ndarray, other: np.ndarray) -> float:
    """The size of Spearman's correlation; 0 when there is too little to go by."""
    there = ~np.isnan(values) & ~np.isnan(other)
    if there.sum() < MANY:
        return 0.0
    a, b = ranks(values[there]) - 0.5, ranks(other[there]) - 0.5
    return abs(a @ b) / (math.sqrt((a @ a) * (b @ b)) or 1.0)


def _levels(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _tells(values: np.ndarray, wrong: np.ndarray, measured: bool) -> bool:
    """Whether the values all but say which rows are wrong: each by itself, or by lying at one end."""
    there = ~np.isnan(values)
    if max(_explained(wrong, _levels(values)), _explained(wrong, _levels(there))) > 0.95:
        return True
    values, wrong = values[there], wrong[there]
    if not measured or min(wrong.sum(), (~wrong).sum()) < 5:
        return False
    places = ranks(values)
    lead = places[wrong].mean() - places[~wrong].mean()  # the AUC less a half
    at_the_end = (places if lead < 0 else 1 - places) <= wrong.mean()
    return bool(abs(lead) > 0.48 and at_the_end[wrong].mean() > 0.85)


def _determines(keys: np.ndarray, values: np.ndarray) -> bool:
    """Whether rows with the same key always have the same value, and enough keys repeat to show it."""
    chosen = np.full(keys.max() + 1, -1)
    chosen[keys] = values
    repeats = len(keys) - np.count_nonzero(chosen >= 0)
    return bool(repeats >= min(MANY, len(keys) / 2) and (chosen[keys] == values).all())


def _explained(wrong: np.ndarray, levels: np.ndarray) -> float:
    """The share of the variance that the levels explain, adjusted for their number."""
    sizes, errors = np.bincount(levels), np.bincount(levels, wrong)
    if len(sizes) > len(wrong) / 2 or min(wrong.sum(), (~wrong).sum()) < 2:
        return 0.0
    within = (errors * (1 - errors / sizes)).sum() / (len(wrong) - len(sizes))
    # Levels of one row each fit anything: the errors must lie where levels repeat.
    return 1 - within / wrong.var(ddof=1) if errors[sizes > 1].sum() > errors.sum() / 2 else 0.0


def _is_cut(levels: np.ndarray, loss: np.ndarray) -> bool:
    """Whether the levels are stretches of the loss. A real cause would leave a gap or an overlap."""
    order = np.argsort(loss, kind="stable")
    changes = np.flatnonzero(np.diff(levels[order]))
    if not 0 < len(changes) == levels.max() < MANY:
        return False
    return bool((loss[order[changes + 1]] < 2 * loss[order[changes]]).all())
