"""What a column's name says about its role. The whole vocabulary is in the tables here."""

import re
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

_WORDS = {
    "TRUE": "(?:true|truth|actuals?|gold|golden|gt|ground truth|groundtruth|ytrue|truelabels?|targets?|targs)",
    "REAL": "(?:real|observed|obs|measured|expected|references?|ref|given|correct|original|annotated|human|manual)",
    "PRED": "(?:preds?|predicted|predictions?|predict|ypred|yhat|y hat|guess|guessed|forecast)",
    "MODEL": "(?:model|llm|outputs?|estimated?|fitted|inferred|assigned|scored|top|top 1)",
    "LABEL": "(?:labels?|class|classes|category|cls|lbl|y)",
    "CLASS": "(?:labels?|class|classes|category|cls|lbl)",
    "FORM": "(?: (?:idx|ids?|index|indices|names?|values?|num|number|code|text|str|int|enc|encoded|final))*",
    "SPLIT": "(?:test|val|valid|eval|dev|all|final)",
    "PROB": "(?:probs?|probas?|probability|probabilities|softmax|posteriors?|p)",
    "LOGIT": "(?:logits?|log ?probs?|log probabilities|log softmax|log odds)",
    "LOGPROB": "(?:log ?prob(?:s|a|ability)?)",
    "SCORE": "(?:scores?|decision function|decision values?)",
    "CONF": "(?:confidences?|conf|confs|certainty)",
    "PERCENT": "(?:pct|percent|percentage)",
    "UNIT": "(?: (?:pct|percent|percentage|values?|level|final))?",
    "PICTURE": "(?:images?|imgs?|pictures?|photos?|thumbnails?)",
    "FILE": "(?:paths?|files?|file ?names?|file ?paths?|fnames?)",
    "ROW": "(?:row|sample|example|item|instance|record|case|image|img|doc)",
    "SYSTEM": "(?:model|classifier|algorithm|checkpoint|seed|run)(?: name| id)?",
    "SUBJECT": "(?:species|breed|diagnosis|sentiment|emotion|intent|topic|genre|language)",
    "COUNT": "(?:freq|frequency|counts?|n)",
}

# Role, rank and a pattern over the name's lower-case words. The first match counts. Where several columns
# have one role, the lowest rank is the best claim; rank 0 is the run format's own name.
RULES = (
    ("target", 0, "target"),
    ("predicted", 0, "predicted"),
    ("scores", 0, "scores|probs|logits"),
    ("confidence", 0, "confidence"),
    ("id", 0, "id"),
    ("split", 0, "split"),
    ("pictures", 0, "images?"),
    ("embeddings", 0, "embedding"),
    ("weight", 0, "sample ?weights?"),
    # Names that only restate the outcome.
    ("", 8, "(.* )?(errors?|loss|diff|residuals?|time|rank|count|std|lower|upper|entropy|margin|ok)( .*)?"),
    ("", 8, "(.* )?(annotator|human|rater|interval|threshold) (.* )?{CONF}|{CONF} (interval|threshold).*"),
    ("", 8, "(.* )?(correct|match|wrong)|is .*|p ?values?|(.* )?top ([2-9]|99|k)( .*)?"),
    ("", 8, "(.* )?{TRUE} (.* )?({PROB}|{SCORE}|{CONF}|{LOGIT})|({PROB}|{SCORE}|{CONF}) (of )?{TRUE}.*"),
    ("", 8, "true (positive|negative)s?|(correct|wrong|correctly) {PRED}"),
    ("target", 1, "({LABEL} )?{TRUE}( {LABEL})?{FORM}|({SPLIT} )?labels?{FORM}|y ?{SPLIT}"),
    ("target", 1, "{REAL} {LABEL}{FORM}|{LABEL} {REAL}|observed|obs|expected|references?"),
    ("predicted", 1, "({LABEL} |{MODEL} |{SPLIT} )?{PRED}( {LABEL})?{FORM}|{MODEL} {LABEL}{FORM}"),
    ("confidence", 1, "(({PRED}|{MODEL}|max) )?({LABEL} )?{CONF}( {SCORE})?{UNIT}"),
    ("confidence", 1, "(max|top|top 1) ({PROB}|{SCORE})|({PROB}|{SCORE}) (max|top 1)"),
    ("scores", 1, "(y )?(({PRED}|{MODEL}|{SPLIT}) )?({LABEL} )?({PROB}|{LOGIT}|{SCORE})( {PRED})?{UNIT}"),
    ("id", 1, "u?uids?|guid|ids|{ROW} ?(id|idx|index|number|no)"),
    ("id", 3, "|unnamed 0|index|idx|indices|index level 0|level 0|row"),
    ("split", 1, "splits|split name|data ?(set)? split|set|subset|partition|phase|stage|data ?set"),
    ("pictures", 1, "{PICTURE}( ?({FILE}|names?|bytes))?|(full |rel |relative )?{FILE}"),
    ("embeddings", 1, "embeddings|embs?|embeds|features|feats"),
    ("text", 1, "(input |raw )?texts?|sentences?|reviews?|tweets?|utterance|comment( text)?|review text"),
    ("text", 2, "message|document|content|question|query|prompt|input|premise|sentence 1|headline|abstract"),
    # With a domain word or a unit.
    ("scores", 2, "(.* )?({PROB}|{LOGIT})( .*)?|(.* )?{PRED} (.* )?{SCORE}"),
    ("confidence", 2, "(.* )?{CONF}( .*)?"),
    ("predicted", 2, "(.* )?{PRED}( .*)?"),
    ("target", 2, "(.* )?{TRUE}( .*)?|(observed|measured|expected|real) .*|.* (observed|obs|measured)"),
    ("target", 3, "{LABEL}{FORM}|.* labels?|real|original|measured"),
    ("predicted", 3, "(model )?outputs?|estimated?( .*)?|fitted( .*)?|top 1|oof|model answer"),
    ("scores", 3, ".* {SCORE}"),
    ("id", 2, ".* id"),
)
_RULES = [(role, rank, re.compile(pattern.format(**_WORDS))) for role, rank, pattern in RULES]

# One column a class: the class's name stands after or before a word for the kind of score.
_KIND = r"(?:log[ _]?prob|probabilit(?:y|ies)|proba|probs?|logits?|scores?|confidence|conf|softmax)"
_LEAD = r"(?:y[ _]?)?(?:pred(?:icted|ictions?)?[ _.]?)?"
_PER_CLASS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"(?P<kind>{_LEAD}(?:{_KIND}|p|pr))\s*[(\[](?:(?:y|class|label) ?= ?)?(?P<name>.+)[)\]]",
        rf"(?P<kind>{_LEAD}(?:{_KIND}|p)[ _.-]?(?:class|label))(?:[ _.:-]|(?=\d))(?P<name>.+)",
        rf"(?P<kind>{_LEAD}(?:{_KIND}|p))(?:[ _.:-](?:of[ _])?|(?=\d)|(?<=[a-z])(?-i:(?=[A-Z][a-z])))(?P<name>.+)",
        rf"(?:class[ _]?(?=\d))?(?P<name>.+?)[ _.-](?P<kind>{_LEAD}{_KIND})",
        r"(?P<kind>\.?(?:y[ _]?)?pred(?:icted|ictions?)?|outputs?|class|c)(?:[ _.]|(?=\d))(?P<name>.+)",
    )
]
_NOT_A_CLASS = re.compile(
    "({TRUE}|{PRED}|{LABEL}|max|min|mean|sum|std|diff|gap|top ?[0-9k]*|value|final|score|prob)( .*)?".format(
        **_WORDS
    )
)
_ROLE_WORDS = re.compile(r"\b({TRUE}|{REAL}|{PRED}|{LABEL})\b|{FORM}\b".format(**_WORDS))
_FEATURE = re.compile(r"(embeddings?|emb|embed) \d+")


class Claim(NamedTuple):
    role: str  # empty for metadata
    rank: int


@lru_cache(maxsize=1 << 18)
def words(name: str) -> str:
    """A name as lower-case words: ``"predLabel_ID2"`` is ``"pred label id 2"``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", normalize("NFKC", name[:200]))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced)).lower()


@lru_cache(maxsize=1 << 18)
def claim(name: str) -> Claim:
    """The role that a column of this name would play."""
    return _claim(re.sub(r"\d{2,}", "99", words(name))) if words(name) or not name.strip() else Claim("", 9)


@lru_cache(maxsize=4096)
def _claim(spelled: str) -> Claim:
    return next((Claim(role, rank) for role, rank, rule in _RULES if rule.fullmatch(spelled)), Claim("", 9))


def stem(name: str) -> str:
    """What a name says beside its role: ``"rent"`` for ``"Rent Actual"``."""
    return " ".join(_ROLE_WORDS.sub("", words(name)).split())


def per_class(name: str) -> tuple[str, str] | None:
    """The kind of score and the class that a name such as ``"prob_cat"`` gives, if it is of that form."""
    match = next(filter(None, (pattern.fullmatch(name[:500]) for pattern in _PER_CLASS)), None)
    return match and (words(match["kind"]), match["name"].strip())


def is_summary(class_name: str) -> bool:
    """Whether the "class" in a name such as ``"prob_max"`` is more likely no class at all."""
    return bool(_NOT_A_CLASS.fullmatch(words(class_name)))


def says(name: str, word: str) -> bool:
    """Whether a name holds one of the vocabulary's words, such as ``"LOGIT"``."""
    return bool(re.search(rf"\b{_WORDS[word]}\b", words(name)))


def is_only(name: str, word: str) -> bool:
    """Whether a name is one of the vocabulary's words and nothing more."""
    return bool(re.fullmatch(_WORDS[word], words(name)))


def is_logit(name: str) -> bool:
    """Whether one score a row is log-odds. The log of a probability is not, though a row of them is as good."""
    return says(name, "LOGIT") and not says(name, "LOGPROB")


def is_outcome(name: str) -> bool:
    """Whether a name, such as loss or correct, only restates how the model did."""
    return claim(name) == ("", 8)


def is_only_truth(name: str) -> bool:
    """Whether a name, unlike label or target, could not head a file of predictions."""
    return words(name) not in ("target", "expected") and (says(name, "TRUE") or says(name, "REAL"))


def is_feature(name: str) -> bool:
    """Whether a name is that of one dimension of an embedding."""
    return bool(_FEATURE.fullmatch(words(name)))
