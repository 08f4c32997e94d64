"""The sample files of lm-evaluation-harness (`--log_samples`): generated answers, or scored choices."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from evalkit.errors import InputError, counted
from evalkit.reading import headers
from evalkit.reading.tables import values
from evalkit.reading.tables.table import Table

type Sample = dict[str, Any]
type Request = tuple[str, str]  # a prompt, and the continuation that was scored

COLUMNS = {"doc_id", "target", "filtered_resps"}
_LONGEST_ATTRIBUTE = 80  # characters in a field of the document that is kept as metadata


def is_sample(record: object) -> bool:
    return (
        isinstance(record, dict) and record.keys() >= COLUMNS and isinstance(record["filtered_resps"], list)
    )


def read_samples(samples: Sequence[Sample]) -> Table:
    """A row a sample, with its prompt as the text and its document's short fields as metadata."""
    try:
        columns = _attributes(samples) | {"doc_id": [sample["doc_id"] for sample in samples]}
        requests = [_requests(sample) for sample in samples]
        if any(requests):
            columns["prompt"] = [own[0][0] if own else None for own in requests]
        if len({sample.get("filter") for sample in samples}) > 1:
            columns["filter"] = [sample.get("filter") for sample in samples]
        if all(_is_scored(response) for sample in samples for response in sample["filtered_resps"] or [None]):
            return _choices(samples, requests, columns)
        return _generations(samples, columns)
    except InputError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            "it starts like a sample file of lm-evaluation-harness, but its lines are not all of that form. "
            "Name the columns with --target and --predicted."
        ) from error


def _attributes(samples: Sequence[Sample]) -> dict[str, Any]:
    """The fields that say what kind of question each is, such as its subject."""
    docs = [sample.get("doc") or {} for sample in samples]
    names = [name for name in docs[0] if not headers.claim(name).role and not headers.says(name, "ANSWER")]
    columns = {name: [doc.get(name) for doc in docs] for name in names}
    return {name: column for name, column in columns.items() if all(map(_is_attribute, column))}


def _is_attribute(value: object) -> bool:
    return not isinstance(value, list | dict) and len(str(value)) <= _LONGEST_ATTRIBUTE


def _requests(sample: Sample) -> list[Request]:
    """Older releases save a list of pairs, and newer ones {"gen_args_0": {"arg_0": ..., "arg_1": ...}}."""
    arguments = sample.get("arguments") or []
    if isinstance(arguments, dict):
        arguments = [list(request.values()) for request in arguments.values()]
    return [(_prompt(request[0]), str(request[1]) if len(request) > 1 else "") for request in arguments]


def _prompt(argument: object) -> str:
    return str(argument[0] if isinstance(argument, list) and argument else argument)


def _is_scored(response: object) -> bool:
    """Whether a response is a log-likelihood, with the flag that says if it is the greedy continuation."""
    return isinstance(response, list) and len(response) == 2 and str(response[1]) in ("True", "False")


def _generations(samples: Sequence[Sample], columns: dict[str, Any]) -> Table:
    answers = [_only_answer(sample["filtered_resps"]) for sample in samples]
    targets = [str(sample["target"]) for sample in samples]
    table = values.from_mapping(columns | {"target": targets, "filtered_resps": answers})
    table.has_answers = True
    if all("exact_match" in sample for sample in samples) and "filter" not in columns:
        own = np.mean([float(sample["exact_match"]) for sample in samples])
        table.notes.append(f"By the harness's own rule, exact_match is {own:.4f}.")
    return table


def _only_answer(responses: object) -> str | None:
    while isinstance(responses, list) and len(responses) == 1:
        responses = responses[0]
    if isinstance(responses, list) and responses:
        raise InputError("it has several answers to a question. Run the task with a filter that takes one.")
    return None if responses is None or responses == [] else str(responses)


def _choices(samples: Sequence[Sample], requests: list[list[Request]], columns: dict[str, Any]) -> Table:
    counts = [_choice_count(sample, own) for sample, own in zip(samples, requests, strict=True)]
    if max(counts) < 2:
        raise InputError("it scores one continuation a question, so there are no classes to choose from.")
    logits = np.full((len(samples), max(counts)), -np.inf)  # a question may have fewer choices than others
    for row, sample, count in zip(logits, samples, counts, strict=True):
        row[:count] = [float(response[0]) for response in sample["filtered_resps"][:count]]
    choices = [[text.strip() for _, text in own[:count]] for own, count in zip(requests, counts, strict=True)]
    target = _true_choices(samples, choices, counts, logits.argmax(axis=1))
    names = max(choices, key=len)
    is_shared = len(set(names)) == max(counts) and all(own == names[: len(own)] for own in choices)
    if not is_shared or not all(names):
        names = [f"choice {place + 1}" for place in range(max(counts))]
    table = values.from_mapping(
        columns | {"target": [names[place] for place in target], "logits": logits, "classes": names}
    )
    if changed := sum(sample.get("acc_norm", sample.get("acc")) != sample.get("acc") for sample in samples):
        table.notes.append(
            "The answer is the choice with the highest log-likelihood, as in the harness's acc. Its "
            f"acc_norm divides by length, and judges {counted(changed, 'row')} differently."
        )
    return table


def _choice_count(sample: Sample, requests: list[Request]) -> int:
    """For acc_mutual_info, every choice is scored a second time without its prompt."""
    count = len(sample["filtered_resps"])
    first, second = requests[: count // 2], requests[count // 2 :]
    return count // 2 if first and second == [("", text) for _, text in first] else count


def _true_choices(
    samples: Sequence[Sample], choices: list[list[str]], counts: list[int], predicted: np.ndarray
) -> list[int]:
    """The first reading of the targets that fits every row, and agrees with the harness's own verdicts."""
    verdicts = [sample.get("acc") for sample in samples]
    targets = [str(sample["target"]).strip() for sample in samples]
    for reading in _readings(targets, choices, verdicts, predicted.tolist(), max(counts)):
        fits = all(0 <= place < count for place, count in zip(reading, counts, strict=True))
        hits = np.equal(reading, predicted).tolist()
        if fits and all(verdict in (None, hit) for verdict, hit in zip(verdicts, hits, strict=True)):
            return reading
    raise InputError(
        "its targets are neither the number nor the text of one choice each, or they contradict its acc. "
        "Save each question's true choice and its log-likelihoods under target and logits."
    )


def _readings(
    targets: list[str], choices: list[list[str]], verdicts: list[Any], predicted: list[int], width: int
) -> Iterator[list[int]]:
    yield [int(target) if target.isdecimal() else -1 for target in targets]
    yield [
        own.index(text) if own.count(text) == 1 else -1 for text, own in zip(targets, choices, strict=True)
    ]
    if width == 2 and None not in verdicts:  # where the prompts differ, as in Winogrande, only acc tells
        yield [place if verdict else 1 - place for place, verdict in zip(predicted, verdicts, strict=True)]
