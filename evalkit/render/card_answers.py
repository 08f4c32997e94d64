"""What only a person can know about a model: the keys of card.yaml."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

from evalkit.errors import InputError
from evalkit.reading.card_file import CutText


class Question(NamedTuple):
    prompt: str
    shape: Literal["text", "list", "either"] = "either"
    expected: bool = True  # a card without it lists it as missing


QUESTIONS = {
    "name": Question("The model's name, if not the run's.", "text", False),
    "summary": Question("One or two sentences: what does the model do?"),
    "authors": Question("Who made it? A name, or a list of names.", "list"),
    "contact": Question("Where should questions and problems go?", "list"),
    "license": Question("Its licence, best as a Hugging Face id such as apache-2.0.", "text"),
    "language": Question("For a model that reads text, its languages, such as [en, fr].", "list", False),
    "tags": Question("A list of words that help people find it.", "list", False),
    "dataset": Question("The name of the data set that it was evaluated on.", "text"),
    "dataset_id": Question("The data set's id on the Hugging Face Hub, as owner/name.", "text", False),
    "intended_use": Question("What is it for, and who should use it?"),
    "out_of_scope": Question("What should it not be used for?"),
    "factors": Question("Which groups, instruments or settings could change how well it works?"),
    "evaluation_data": Question("Where did the evaluation data come from, and why does it suit the use?"),
    "training_data": Question("Where did the training data come from, and who labelled it?"),
    "ethical_considerations": Question("Who could a mistake harm? Is any of the data sensitive?"),
    "caveats": Question("Limits that the measurements do not show.", "either", False),
    "citation": Question("How to cite it. BibTeX keeps its layout after a |.", "text", False),
    "publish_columns": Question(
        "Metadata columns whose values the card may quote, such as [site].", "list", False
    ),
    "publish_settings": Question(
        "Keys of run.json to show beyond numbers and the usual ones.", "list", False
    ),
}


@dataclass(frozen=True)
class Answers:
    given: dict[str, Any]  # every key of `QUESTIONS`: text or a list of texts, empty when not answered
    missing: tuple[str, ...]
    unknown: tuple[str, ...]  # a sentence for each key that was left out or cut short


def read_answers(card: Mapping[str, Any], dataset: str = "") -> Answers:
    """Check the contents of card.yaml. A value of the wrong shape is an `InputError`.

    `dataset` is the name that the run records, if any.
    """
    given = {key: _answer(key, card.get(key)) for key in QUESTIONS}
    given["dataset"] = given["dataset"] or dataset or given["dataset_id"]
    missing = tuple(key for key, question in QUESTIONS.items() if question.expected and not given[key])
    problems = [_unknown(str(key)) for key in card if key not in QUESTIONS]
    problems += [
        f"In card.yaml, a # began a comment in {key}. Put quotes around the text to keep what follows it."
        for key, value in card.items()
        if any(isinstance(item, CutText) for item in (value if isinstance(value, list) else [value]))
    ]
    return Answers(given, missing, tuple(problems))


def _answer(key: str, value: Any) -> str | list[str]:
    shape = QUESTIONS[key].shape
    listed = isinstance(value, list | tuple)
    items = value if listed else [value]
    if (listed and shape == "text") or any(isinstance(item, Mapping | list | tuple) for item in items):
        wanted = "one piece of text" if shape == "text" else "text or a list of texts"
        raise InputError(
            f"In card.yaml, {key} must be {wanted}. "
            "Put quotes around text that holds ': ' or starts with a bracket."
        )
    texts = [text for item in items if item is not None and (text := str(item).strip())]
    return texts if listed or shape == "list" else "".join(texts)


def _unknown(key: str) -> str:
    close = get_close_matches(key.lower(), QUESTIONS, n=1)
    remedy = f"Did you mean {close[0]}?" if close else "evalkit card --init lists the keys."
    return f"card.yaml has the unknown key “{key}”, which is left out. {remedy}"
