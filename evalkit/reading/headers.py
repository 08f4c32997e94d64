"""What a column's name says about its role. The whole vocabulary is in the tables here."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize


class Rank(IntEnum):
    """How firmly a name claims its role. Where several columns have one role, the lowest is the best."""

    OWN = 0  # the run format's own name
    PLAIN = 1
    QUALIFIED = 2  # with a domain word or a unit, as in rent_predicted
    VAGUE = 3  # as likely to head metadata
    OUTCOME = 8  # no role: it only restates how the model did
    NONE = 9


_WORDS = {
    "TRUE": "(?:true|truth|actuals?|gold|golden|gt|ground truth|groundtruth|ytrue|truelabels?|targets?|targs)",
    "REAL": "(?:real|observed|obs|measured|expected|references?|ref|given|correct|original|annotated|human|manual)",
    "PRED": "(?:preds?|predicted|predictions?|predict|ypred|yhat|y hat|guess|guessed|forecast)",
    "MODEL": "(?:model|llm|outputs?|estimated?|fitted|inferred|assigned|scored|top|top 1)",
    "LABEL": "(?:labels?|class|classes|category|cls|lbl|y)",
    "CLASS": "(?:labels?|class|classes|category|cls|lbl)",
    "FORM": "(?: (?:idx|ids?|index|indices|names?|values?|num|number|numeric|code|text|str|int|enc|encoded|final))*",
    "INDEX": "(?:idx|ids|index|indices)",
    "SPLIT": "(?:test|val|valid|eval|dev|all|final)",
    "PROB": "(?:probs?|probas?|probability|probabilities|softmax|posteriors?|p)",
    "LOGIT": "(?:logits?|log ?probs?|log probabilities|log softmax|log odds)",
    "LOGPROB": "(?:log ?prob(?:s|a|ability)?)",
    "SCORE": "(?:scores?|decision function|decision values?)",
    "RANKING": "(?:margins?|similarity|similarities|sims?|cosine|decision)",
    "CONF": "(?:confidences?|conf|confs|certainty)",
    "PERCENT": "(?:pct|percent|percentage)",
    "UNIT": "(?: (?:pct|percent|percentage|values?|level|final))?",
    "PICTURE": "(?:images?|imgs?|pictures?|photos?|thumbnails?)",
    "FILE": "(?:paths?|files?|file ?names?|file ?paths?|fnames?)",
    "ROW": "(?:row|sample|example|item|instance|record|case|image|img|doc)",
    "SYSTEM": "(?:model|classifier|algorithm|checkpoint|seed|run)(?: name| id)?",
    "SUBJECT": "(?:species|breed|diagnosis|sentiment|emotion|intent|topic|genre|language)",
    "ANSWER": "(?:(?:correct |right |reference )?answer(?: ?key| letter)?)",
    "RESPONSE": "(?:(?:model |llm |raw )?(?:response|completion|generation)|generated text"
    "|(?:llm|extracted|parsed|generated) (?:answer|output))",
    "TAGS": "(?:tags|genres|topics|categories|codes|findings|diagnoses|emotions|attributes)",
    "COUNT": "(?:freq|frequency|counts?|n)",
}

# Role, rank and a pattern over the name's lower-case words. The first match counts.
RULES = (
    ("target", Rank.OWN, "target"),
    ("predicted", Rank.OWN, "predicted"),
    ("scores", Rank.OWN, "scores|probs|logits"),
    ("confidence", Rank.OWN, "confidence"),
    ("id", Rank.OWN, "id"),
    ("split", Rank.OWN, "split"),
    ("pictures", Rank.OWN, "images?"),
    ("embeddings", Rank.OWN, "embedding"),
    ("weight", Rank.OWN, "sample ?weights?"),
    (
        "",
        Rank.OUTCOME,
        "(.* )?(errors?|loss|diff|residuals?|time|rank|count|std|lower|upper|entropy|margin|ok)( .*)?",
    ),
    (
        "",
        Rank.OUTCOME,
        "(.* )?(annotator|human|rater|interval|threshold) (.* )?{CONF}|{CONF} (interval|threshold).*",
    ),
    ("", Rank.OUTCOME, "(.* )?(correct|match|wrong)|is .*|p ?values?|(.* )?top ([2-9]|99|k)( .*)?"),
    (
        "",
        Rank.OUTCOME,
        "(.* )?{TRUE} (.* )?({PROB}|{SCORE}|{CONF}|{LOGIT})|({PROB}|{SCORE}|{CONF}) (of )?{TRUE}.*",
    ),
    ("", Rank.OUTCOME, "true (positive|negative)s?|(correct|wrong|correctly) {PRED}"),
    ("target", Rank.PLAIN, "({LABEL} )?{TRUE}( {LABEL})?{FORM}|({SPLIT} )?labels?{FORM}|y ?{SPLIT}"),
    ("target", Rank.PLAIN, "{REAL} {LABEL}{FORM}|{LABEL} {REAL}|observed|obs|expected|references?"),
    ("predicted", Rank.PLAIN, "({LABEL} |{MODEL} |{SPLIT} )?{PRED}( {LABEL})?{FORM}|{MODEL} {LABEL}{FORM}"),
    ("predicted", Rank.PLAIN, "filtered resps"),
    ("confidence", Rank.PLAIN, "(({PRED}|{MODEL}|max) )?({LABEL} )?{CONF}( {SCORE})?{UNIT}"),
    ("confidence", Rank.PLAIN, "(max|top|top 1) ({PROB}|{SCORE})|({PROB}|{SCORE}) (max|top 1)"),
    (
        "scores",
        Rank.PLAIN,
        "(y )?(({PRED}|{MODEL}|{SPLIT}) )?({LABEL} )?({PROB}|{LOGIT}|{SCORE})( {PRED})?{UNIT}",
    ),
    ("id", Rank.PLAIN, "u?uids?|guid|ids|{ROW} ?(id|idx|index|number|no)"),
    ("id", Rank.VAGUE, "|unnamed 0|index|idx|indices|index level 0|level 0|row"),
    ("split", Rank.PLAIN, "splits|split name|data ?(set)? split|set|subset|partition|phase|stage|data ?set"),
    ("pictures", Rank.PLAIN, "{PICTURE}( ?({FILE}|names?|bytes))?|(full |rel |relative )?{FILE}"),
    ("embeddings", Rank.PLAIN, "embeddings|embs?|embeds|features|feats"),
    (
        "text",
        Rank.PLAIN,
        "(input |raw )?texts?|sentences?|reviews?|tweets?|utterance|comment( text)?|review text",
    ),
    (
        "text",
        Rank.QUALIFIED,
        "message|document|content|question|query|prompt|input|premise|sentence 1|headline|abstract",
    ),
    ("scores", Rank.QUALIFIED, "(.* )?({PROB}|{LOGIT})( .*)?|(.* )?{PRED} (.* )?{SCORE}"),
    ("confidence", Rank.QUALIFIED, "(.* )?{CONF}( .*)?"),
    ("predicted", Rank.QUALIFIED, "(.* )?{PRED}( .*)?"),
    (
        "target",
        Rank.QUALIFIED,
        "(.* )?{TRUE}( .*)?|(observed|measured|expected|real) .*|.* (observed|obs|measured)",
    ),
    ("target", Rank.VAGUE, "{LABEL}{FORM}|.* labels?|real|original|measured"),
    ("predicted", Rank.VAGUE, "(model )?outputs?|estimated?( .*)?|fitted( .*)?|top 1|oof|model answer"),
    ("scores", Rank.VAGUE, ".* {SCORE}"),
    ("id", Rank.QUALIFIED, ".* id"),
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
    rank: Rank


@lru_cache(maxsize=1 << 18)
def words(name: str) -> str:
    """A name as lower-case words: ``"predLabel_ID2"`` is ``"pred label id 2"``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", normalize("NFKC", name[:200]))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced)).lower()


@lru_cache(maxsize=1 << 18)
def claim(name: str) -> Claim:
    """The role that a column of this name would play."""
    if name.strip() and not words(name):  # only punctuation
        return Claim("", Rank.NONE)
    return _claim(re.sub(r"\d{2,}", "99", words(name)))  # so that thousands of numbered names share the cache


@lru_cache(maxsize=4096)
def _claim(spelled: str) -> Claim:
    for role, own_rank, rule in _RULES:
        if rule.fullmatch(spelled):
            return Claim(role, own_rank)
    return Claim("", Rank.NONE)


def rank(name: str) -> Rank:
    return claim(name).rank


def stem(name: str) -> str:
    """What a name says beside its role: ``"rent"`` for ``"Rent Actual"``."""
    return " ".join(_ROLE_WORDS.sub("", words(name)).split())


def per_class(name: str) -> tuple[str, str] | None:
    """The kind of score and the class that a name such as ``"prob_cat"`` gives, if it is of that form."""
    for pattern in _PER_CLASS:
        if match := pattern.fullmatch(name[:500]):
            return words(match["kind"]), match["name"].strip()
    return None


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
    return rank(name) is Rank.OUTCOME


def is_only_truth(name: str) -> bool:
    """Whether a name, unlike label or target, could not head a file of predictions."""
    return words(name) not in ("target", "expected") and (says(name, "TRUE") or says(name, "REAL"))


def may_list_classes(name: str) -> bool:
    """Whether a name, such as labels or top_indices, could head the classes that a model ranked."""
    is_about_classes = any(says(name, word) for word in ("CLASS", "PRED", "INDEX"))
    return is_about_classes and not is_only_truth(name)


def is_feature(name: str) -> bool:
    """Whether a name is that of one dimension of an embedding."""
    return bool(_FEATURE.fullmatch(words(name)))
