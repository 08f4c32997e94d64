"""The labels that stand for "no label". The logger, the writer and the readers all go by this rule."""

from collections.abc import Collection

PADDING = (-1, -100)


def padding_labels(true: Collection[int], predicted: Collection[int]) -> list[int]:
    """Which of the `true` labels are padding, when no list of classes says: -1 and -100, unless predicted.

    Beside other negative labels, or as the pair -1 and 1, they are classes.

    >>> padding_labels({0, 1, 2, -1}, {0, 1}), padding_labels({1, -1}, {1})
    ([-1], [])
    """
    padding = [label for label in PADDING if label in true and label not in predicted]
    others = {*true, *predicted} - {*padding}
    if any(label < 0 for label in others) or (padding == [-1] and others == {1}):
        return []
    return padding


def may_be_a_class(padding: list[int], others: Collection[int]) -> bool:
    """Whether -1 could as well be the lowest of the classes -1, 0 and 1, which the model never predicts."""
    return padding == [-1] and set(others) == {0, 1}
