"""Columns that a slice search must leave out: identifiers, and restatements of the outcome."""

import math
import re
from collections import Counter

import numpy as np

from evalkit.analysis.privacy import name_words, word_set
from evalkit.analysis.ranks import ranks
from evalkit.analysis.slices.variables import FLAGS, Variable
from evalkit.files import FILE_SUFFIXES, suffix_pattern
from evalkit.metrics.rows import RowTable
from evalkit.runs.masking import EMAIL

PROBE = 4000  # rows that a column's likeness to the outcome is judged on
SOME = 500  # distinct values that its content is judged on
MANY = 20  # a column with more values than this is many-valued
PEOPLES_NAMES = "it holds people's names"

# A column called after one of these tells people apart. The others may be kinds too: "driver", "account".
_PEOPLE = word_set(
    "patient user person participant student employee speaker author doctor physician radiologist nurse "
    "annotator labeler labeller rater reviewer writer applicant who"
)
_GROUPS = _PEOPLE | word_set(
    "customer subject client member account owner driver contact operator agent pid uid"
)
# Under these headers too, words are people's names. Codes are not, and group the rows like any category.
_OCCUPATIONS = word_set(
    "clinician pathologist surgeon therapist dentist technician inspector examiner grader teacher instructor "
    "manager supervisor analyst engineer photographer interviewer assignee reporter requester approver uploader"
)
# A header that ends in one of these may hold kinds ("sender": bot or human), so only full names count.
_ROLES = (
    _GROUPS | _OCCUPATIONS | word_set("by sender recipient caller reader editor creator staff worker lead")
)
# Under a header that ends in one of these, capitalised words name places or things: "San Jose", "Low Light".
_THINGS = word_set(
    "city town hometown village county district state province region country place birthplace location site "
    "area borough neighbourhood neighborhood origin destination market office plant station airport hospital "
    "clinic ward school store branch company vendor manufacturer brand product model device camera scanner "
    "team department category type class group species breed genre topic language ethnicity race occupation "
    "diagnosis condition weather lighting scene status source"
)
CODES = word_set("id code key zip zipcode postcode")
_DONE = word_set(
    "created updated modified uploaded submitted added labeled labelled annotated reviewed checked"
)
_PERSONAL = word_set(
    "email mail phone telephone tel fax ssn passport iban password secret surname firstname lastname "
    "fullname username nickname login address dob birthdate birthday birth mrn uuid guid url uri path "
    "filepath filename ip latitude longitude lat lon lng gps"
)
_NAMED = _GROUPS | word_set("first last full given family middle maiden display real nick file")
# "email_length" and "phone_model" describe a thing without identifying it.
_MEASURES = word_set(
    "size bytes length len count num area pixels duration ms seconds tokens words chars price"
)
_TRAITS = _MEASURES | word_set("has is type kind model brand os year country verified")
_TITLED_NAME = re.compile(r"(?:Dr|Mr|Mrs|Ms|Prof)\.? [^\W\d]|[A-Z]\. ?[A-Z][a-z]")
# One such value is enough, since the page would show it.
_NEVER_SHOWN = {
    "e-mail addresses": EMAIL,
    "paths or links": re.compile(r"(?:^|[\s=\"'(])(?:~?/[^/\s]+/|[A-Za-z]:[\\/]|\\\\\w)|\w://", re.M),
    "phone or account numbers": re.compile(
        r"(?<![\w.-])(?:\+\d[\d ().-]{7,}\d|\(?\d{3}\)?[ .-]\d{2,4}[ .-]\d{4})(?![\w.-])"
    ),
    "network addresses": re.compile(r"^(?:\d{1,3}\.){3}\d{1,3}$", re.M),
}
_FILE = re.compile(suffix_pattern(FILE_SUFFIXES))
_DIGITS = re.compile(r"(?:[ ().-]*\d){7,19}")

_OUTCOMES = word_set(
    "correct incorrect correctness wrong right error errors err mistake misclassified hit miss accuracy acc "
    "loss logloss nll ce xent brier residual residuals resid mse mae rmse confidence conf prob probs proba "
    "probability logit logits softmax margin entropy uncertainty pred preds predicted prediction yhat hat "
    "target truth gt label tp fp fn tn"
)
_MODIFIERS = word_set(
    "is was abs absolute sq squared signed relative rel pct percent log cross model top max k y true ground "
    "class name idx index id sample per row test val score value flag"
)
# Alone, these are as likely to describe the input: a picture's entropy, a page's margin.
_AMBIGUOUS = word_set("entropy margin right hit acc ce")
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
            return PEOPLES_NAMES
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
    if sum(bool(_FILE.search(text)) or text.count("/") + text.count("\\") > 2 for text in some) > half:
        return "paths or links"
    if sum(bool(_DIGITS.fullmatch(text)) and len(text) > 8 for text in some) > half:
        return "phone or account numbers"
    return None


def _are_names(variable: Variable, labels: tuple[str, ...]) -> bool:
    """Whether the values are people's names or logins, going by the header and then by their form."""
    if labels == FLAGS:
        return False
    if names_people(variable, _PEOPLE | _OCCUPATIONS):
        return any(len(text) > 3 and not re.search(r"\d|[ _-]\w$", text) for text in labels)
    full_names = sum(map(_is_full_name, labels))
    nouns = [word for word in name_words(variable.name) if word != "name"]
    noun = nouns[-1] if nouns else ""
    if noun in _THINGS:
        return False
    if full_names and (noun in _ROLES or names_people(variable)):
        return True
    if sum(bool(_TITLED_NAME.match(text)) for text in labels) > len(labels) / 2:
        return True
    commonest = max(Counter(word for text in labels for word in set(text.split())).values(), default=0)
    if len(labels) <= MANY and commonest > max(len(labels) / 2, 2):  # "North Wing", "East Wing", "West Wing"
        return False
    # A handful of categories seldom all have several capitalised words; a list of people does.
    return full_names == len(labels) > 2 or full_names > max(0.8 * len(labels), 5)


def _is_full_name(text: str) -> bool:
    """True of "Ada Lovelace", "Lovelace, Ada" and "Ludwig van Beethoven"."""
    words = re.findall(r"[^\s,._]+", text)
    if not 2 <= len(words) <= 4 or re.search(r"\d", text):
        return False
    return all(len(word) > 1 and word[0].isupper() and not word.isupper() for word in (words[0], words[-1]))


class OutcomeScreen:
    """Checks columns against what the model did on each row."""

    def __init__(self, rows: RowTable) -> None:
        loss = rows.loss
        self.loss, self.target, self.predicted = rows.loss, rows.target, rows.predicted
        self.confidence = rows.columns.get("confidence")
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
        if _determines(self.predicted[self.probe], levels):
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
            if _correlation(values, other[self.probe]) > 0.999:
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
