"""Match the data's classes with the model's outputs, or ask."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit.errors import Advice, InputError, counted, listing
from evalkit.models.sources import Source
from evalkit.reading.hierarchy import TreeSource, read_edges
from evalkit.reading.tables.table import blamed


@dataclass(frozen=True)
class OutputNames:
    """What a model's outputs are called, and for each any other names that it goes by."""

    names: Sequence[str]
    aliases: Sequence[Sequence[str]] = ()

    def find(self, name: str) -> list[int]:
        """The outputs with this very name, or else those with it as an alias, whatever its case and spacing."""
        if exact := [output for output, own in enumerate(self.names) if own == name]:
            return exact
        return self._outputs.get(_folded(name), [])

    @cached_property
    def _outputs(self) -> dict[str, list[int]]:
        outputs: dict[str, list[int]] = {}
        for output, name in enumerate(self.names):
            for alias in {_folded(one) for one in (name, *(self.aliases[output] if self.aliases else ()))}:
                outputs.setdefault(alias, []).append(output)
        return outputs


@dataclass(frozen=True)
class ClassMatch:
    classes: Sequence[str] | int  # of the run: their names, or how many there are
    names: OutputNames | None  # by which the data's classes are found among them; None if positions agree
    merged: Sequence[Sequence[int]] | None = None  # the outputs that make up each class
    note: str = ""

    def target(self, source: Source, labels: np.ndarray) -> np.ndarray:
        """A batch's labels as positions among `classes`. A negative one, which means no label, stays."""
        if labels.dtype.kind == "i" and (self.names is None or source.classes is None):
            return labels
        distinct, places = np.unique(labels, return_inverse=True)
        return np.array([self._position(source, label) for label in distinct.tolist()])[places]

    def _position(self, source: Source, label: int | str) -> int:
        if isinstance(label, int):
            assert source.classes is not None
            if label >= len(source.classes):
                raise InputError(
                    f"The data has the label {label}, but lists only {len(source.classes)} classes."
                )
            if label < 0:
                return label
            label = source.classes[label]
        found = (self.names or OutputNames(self.classes if not isinstance(self.classes, int) else ())).find(
            label
        )
        if len(found) != 1:
            raise InputError(
                f"The label {label!r} names no one class of the model's. Give `classes`, in its order."
            )
        return found[0]


def match_classes(
    source: Source, outputs: int, known: OutputNames | None, is_stated: bool, class_map: TreeSource | None
) -> ClassMatch:
    """For a model with this many `outputs`, whose names may be `known`, from the user if `is_stated`."""
    if known is not None and len(known.names) != outputs:
        raise InputError(f"The model has {outputs:,} outputs, but {len(known.names):,} classes were given.")
    own = source.classes
    if class_map is not None:
        return _mapped(own, outputs, known, class_map)
    if own is None:
        return ClassMatch(outputs if known is None else known.names, known)
    if known is None:
        return _in_order(source, own, outputs)
    unmatched = [name for name in own if len(known.find(name)) != 1]
    if not unmatched:
        return ClassMatch(known.names, known)
    # A data set's own labels are positions, which the user may call whatever they like.
    if is_stated and not source.is_folder and len(own) == outputs and not _is_reordered(own, known):
        return ClassMatch(known.names, None)
    problem = "matches several" if known.find(unmatched[0]) else "is none"
    raise InputError(
        t"{counted(len(unmatched), 'class', 'classes')} in the data cannot be matched with the model's: "
        t"{listing(map(repr, unmatched))}. {unmatched[0]!r} {problem} of its {outputs:,} classes, such as "
        t"{listing(map(repr, known.names), most=3)}. Rename the folders, or say which of the model's classes make up "
        t'each, as in {{"cat": ["tabby", "Persian cat"]}}, with {Advice(class_map="FILE")}.'
    )


def _is_reordered(own: Sequence[str], known: OutputNames) -> bool:
    return any(found and position not in found for position, found in enumerate(map(known.find, own)))


def _in_order(source: Source, own: Sequence[str], outputs: int) -> ClassMatch:
    """For a model that does not name its outputs. Folders count in sorted order, as they do in torchvision."""
    is_doubtful = source.is_folder and all(map(str.isdecimal, own)) and list(own) != sorted(own, key=int)
    if len(own) != outputs or is_doubtful:
        found = f"its {outputs:,} outputs" + (
            "" if is_doubtful else f", and the data has {len(own):,} classes"
        )
        raise InputError(
            t"The model does not name {found}. List its classes in their order with {Advice(classes='FILE')}, "
            t"or say which outputs make up each class with {Advice(class_map='FILE')}."
        )
    note = "The model does not name its outputs, so they were taken to be the folders in sorted order."
    return ClassMatch(own, OutputNames(own), note=note if source.is_folder else "")


def _mapped(
    own: Sequence[str] | None, outputs: int, known: OutputNames | None, class_map: TreeSource
) -> ClassMatch:
    with blamed("class_map" if isinstance(class_map, Mapping) else "--class-map"):
        owners: dict[int, str] = {}
        for member, name in read_edges(class_map):
            if owners.setdefault(output := _output(member, outputs, known), name) != name:
                raise InputError(f"{member!r} is in both {owners[output]!r} and {name!r}. Keep one.")
        listed = list(dict.fromkeys(owners.values()))
        for name in own or ():  # a class that the model has under the same name needs no entry
            if not OutputNames(listed).find(name):
                found = known.find(name) if known else []
                if len(found) != 1 or found[0] in owners:
                    raise InputError(f"it gives none of the model's classes for {name!r}. Add it.")
                owners[found[0]] = name
                listed.append(name)
        if len(listed) < 2:
            raise InputError("it leaves one class, and a classifier needs two. Add the others.")
    merged = [[output for output, owner in owners.items() if owner == name] for name in listed]
    unused = outputs - len(owners)
    note = f"The class map leaves out {unused:,} of the model's {outputs:,} classes, so it chose only among the others."
    return ClassMatch(listed, OutputNames(listed), merged, note if unused else "")


def _output(member: str, outputs: int, known: OutputNames | None) -> int:
    found = known.find(member) if known else []
    if not found and member.isdecimal() and int(member) < outputs:
        return int(member)
    if len(found) > 1:
        raise InputError(
            f"{member!r} could be the model's class {' or '.join(map(str, found))}. Give the number."
        )
    if not found:
        raise InputError(
            f"the model has no class {member!r}. Give a name of its own, or a number under {outputs:,}."
        )
    return found[0]


def _folded(name: str) -> str:
    return re.sub(r"[\s_/-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()
