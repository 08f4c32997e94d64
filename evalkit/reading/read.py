"""Read predictions, wherever and however they are saved, into a `Run`.

    source -> Table -> Roles -> Outputs and ExtraColumns, for every row -> Rows, for each split -> Run

Each step is a module beside this one. None guesses: where two readings fit, it raises `InputError`.
Rows leave only through a `RowSelection`, which records why.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from evalkit.errors import Advice, InputError, counted, listing
from evalkit.reading.card_file import read_card
from evalkit.reading.columns import classes, doubts, grades, ids, labels, outputs, splits, where
from evalkit.reading.columns.answers import read_answers
from evalkit.reading.columns.context import read_extra_columns
from evalkit.reading.columns.own_labels import check_against_own_labels
from evalkit.reading.columns.roles import Roles, assign
from evalkit.reading.columns.rows import Split, SplitReader
from evalkit.reading.columns.selection import RowSelection
from evalkit.reading.columns.task import decide_task
from evalkit.reading.columns.truth import JoinedTruth, join_truth, open_truth
from evalkit.reading.folder import Folder, open_folder
from evalkit.reading.multilabel.flags import LabelColumns
from evalkit.reading.multilabel.truth import find_true_labels
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables import class_labels, formats, named_scores, values
from evalkit.reading.tables.table import Table, blamed, loose
from evalkit.runs import arrow, layout
from evalkit.runs.examination import with_examination
from evalkit.runs.ledger import SetAside
from evalkit.runs.paths import public_name
from evalkit.runs.run import TRAINING_SPLITS, LabelKind, Reference, Run
lazy from evalkit.reading.hierarchy import read_hierarchy
lazy from evalkit.reading.multilabel.numbering import read_outputs

_NO_FOLDER = Folder({}, {}, {}, (), None, (), (), True)
_DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Origin:
    name: str = "predictions"  # of the run
    file: str = ""  # for messages; empty for values in memory
    base: Path = Path()  # where picture paths start
    folder: Folder = _NO_FOLDER


def read_run(source: Any, options: ReadOptions = _DEFAULTS) -> Run:
    """Read a run directory, a file, a folder of Parquet parts, a DataFrame, an Arrow table or a dict of arrays.

    Raises `InputError`, which names the file and the remedy, for anything that has no one clear reading.
    """
    table, origin = _open(source, options)
    with blamed(origin.file):
        if (unknown := table.drop(options.drop)) and options.truth is None:
            raise InputError(f"--drop names {listing(unknown)}, which is not a column. {table.listed()}")
        if not len(table) or not table.names:
            raise InputError("it has no rows of data. Save the predictions again.")
        options = _with_run_facts(options, origin.folder)
    truth, sets = _read_truth(table, origin, options)
    declared = _declared_classes(table, origin, options)
    with blamed(origin.file):
        is_run = isinstance(source, Mapping) or bool(origin.folder.files)
        if sets is None:
            roles = assign(table, options, is_run, None if truth is None else truth.roles)
            found = None
        else:
            roles = truth.roles if truth else Roles(target=sets.title, used=set(sets.columns))
            found = read_outputs(table, roles, sets, options, declared, origin.folder.references)
        filters = _filters(table, truth, options)
        if roles.split is None and truth and truth.split and truth.split in table.brought:
            roles.split = truth.split  # the predictions may cover only one of that file's splits
            roles.used.add(truth.split)
        if roles.split is None:
            _settle_split(table, roles, options, {*roles.used, *filters}, is_run)
        selections = splits.split_rows(table, _filtered(table, filters), roles.split, options.split)
        found = found or _single_outputs(table, origin, roles, options, declared, truth)
        run = _run(table, origin, roles, options, found, selections, filters, truth)
    if options.hierarchy is not None:
        hierarchy = read_hierarchy(options.hierarchy, run.classes[: run.no_answer], options.encoding)
        run = replace(run, hierarchy=hierarchy)
    return with_examination(run, origin.base) if origin.folder.written else run


def _read_truth(
    table: Table, origin: Origin, options: ReadOptions
) -> tuple[JoinedTruth | None, LabelColumns | None]:
    """The file of labels, if there is one; and each row's true labels, if the task is multi-label."""
    labelled = table if options.truth is None else open_truth(options)
    with blamed(origin.file if options.truth is None else Path(options.truth).name):
        sets = find_true_labels(labelled, table, options)
    if sets is None:
        with blamed(origin.file):
            named_scores.spread_named_scores(table)
    if options.truth is None:
        return None, sets
    truth = join_truth(table, labelled, origin.file, options, sets)
    return truth, sets and sets.take(truth.rows)


def _filters(table: Table, truth: JoinedTruth | None, options: ReadOptions) -> dict[str, np.ndarray]:
    """A mask of the table's rows for each column that --where names, there or else in the file of labels."""
    filters = {}
    for name, wanted in options.wanted_values.items():
        if truth and loose(name) not in map(loose, table.names):
            column = truth.table.find(name, "--where")
            filters[column] = where.matching_rows(truth.table, column, wanted)[truth.rows] & (truth.rows >= 0)
        else:
            column = table.find(name, "--where")
            filters[column] = where.matching_rows(table, column, wanted)
    return filters


def _settle_split(table: Table, roles: Roles, options: ReadOptions, used: set[str], is_run: bool) -> None:
    """No column plainly holds splits. Ask about any that may, unless the options answer."""
    roles.split = splits.doubtful_split(table, used, options.split)
    if roles.split is not None:
        roles.used.add(roles.split)
    elif not (is_run and roles.target == "target"):  # beside the format's own names, flags are metadata
        splits.refuse_flags(table, used)


def _open(source: Any, options: ReadOptions) -> tuple[Table, Origin]:
    if isinstance(source, str | PathLike):
        return _open_path(Path(source).expanduser(), options)
    if isinstance(source, Mapping):
        return values.from_mapping(source, options.named), Origin()
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        return values.from_frame(source), Origin()
    if isinstance(source, pa.Table) or (hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns")):
        table = values.from_arrow(source if isinstance(source, pa.Table) else pa.table(source))
        class_labels.apply_class_names(table, options)
        return table, Origin()
    raise InputError(
        f"Expected a path, a DataFrame or a dict of arrays, got {type(source).__name__}. "
        "For two arrays, call evaluate(predicted=..., target=...)."
    )


def _open_path(path: Path, options: ReadOptions) -> tuple[Table, Origin]:
    name = path.resolve().name
    if not path.is_dir():
        base = path.absolute().parent
        return formats.read_file(path, options), Origin(formats.stem(name), name, base, _card_only(base))
    path = path.resolve()
    if name == layout.PREDICTIONS and (path.parent / layout.ABOUT).is_file():
        return _open_path(path.parent, options)
    is_run = (path / layout.PREDICTIONS).is_dir() or layout.loose_files(path)
    if not is_run and formats.parquet_parts(path):
        return formats.read_path(path, options), Origin(name, name, path, _card_only(path))
    folder = open_folder(path)
    file = folder.files[0].name if folder.files[0].parent == path else name
    origin = Origin(str(folder.about.get("name") or name), file, path, folder)
    with blamed(file):
        return formats.read_files(folder.files, path, options), origin


def _card_only(folder: Path) -> Folder:
    """Outside a run directory, only a card.yaml beside the predictions speaks for them."""
    return replace(_NO_FOLDER, card=read_card(folder / layout.CARD))


def _with_run_facts(options: ReadOptions, folder: Folder) -> ReadOptions:
    """What run.json declares, unless a flag says otherwise."""
    facts: dict[str, Any] = {
        key: folder.about.get(key) for key in ("task", "score_kind", "threshold", "positive")
    }
    facts["labels"] = "positions" if folder.positions and options.truth is None else None
    try:
        return replace(options, **{key: fact for key, fact in facts.items() if getattr(options, key) is None})
    except InputError as error:
        raise InputError(f"in run.json, {str(error).removeprefix('--')}") from error


def _declared_classes(table: Table, origin: Origin, options: ReadOptions) -> list[str] | None:
    if options.classes is not None:
        given = classes.given_classes(options.classes, options.encoding)
        own = [labels.spelling(name) for name in table.classes or ()]
        if own != given and sorted(own) == sorted(given) and not all(map(labels.is_integer, own)):
            raise InputError(
                f"{origin.file or 'The table'} lists the classes in another order than --classes does: "
                f"{classes.some(own)}. Leave out --classes."
            )
        return given
    listed = origin.folder.about.get("classes") or table.classes
    if listed and not isinstance(listed, list | dict | int):
        raise InputError("In run.json, classes must be a list of the classes' names.")
    return classes.given_classes(listed) if listed else None


def _refuse_mixed_types(table: Table, roles: Roles) -> None:
    """In memory, 0 and "0" are different values, and to find both usually means a slip."""
    if roles.predicted is None or table.marks is not None:
        return
    pair = sorted((roles.target, roles.predicted), key=lambda name: arrow.is_text(table.sample(name).type))
    numbers, text = (table.sample(name) for name in pair)
    if arrow.is_number(numbers.type) and arrow.is_text(text.type) and arrow.matches(text, r"^-?\d+$").all():
        raise InputError(
            f"{pair[0]} holds numbers, such as {numbers[0]}, and {pair[1]} holds text, such as "
            f"{text[0].as_py()!r}. Convert them to one type."
        )


def _run(
    table: Table,
    origin: Origin,
    roles: Roles,
    options: ReadOptions,
    found: outputs.Outputs,
    selections: dict[str | None, RowSelection],
    filters: dict[str, np.ndarray],
    truth: JoinedTruth | None,
) -> Run:
    folder = origin.folder
    normalisation = {key: folder.about.get(key) for key in ("mean", "std", "layout")}
    context = read_extra_columns(
        table, roles, _picture_base(origin, options), normalisation, options.images is not None
    )
    references = [
        replace(old, target=target, label_sets=sets)
        for old, target, sets in zip_longest(folder.references, found.references, found.reference_sets)
    ]
    keys = ids.private([*context.ids.values(), *(reference.ids for reference in references)])
    references = [
        replace(old, ids=new) for old, new in zip(references, keys[len(context.ids) :], strict=True)
    ]
    context.ids = dict(zip(context.ids, keys, strict=False))
    reader = SplitReader(table, roles, found, context, folder.ranks, folder.written)
    (main, *others), unpredicted, left_out = _splits(reader, selections, options)
    run = Run(
        name=origin.name,
        task=found.task,
        classes=tuple(found.classes),
        rows=main.rows,
        others=tuple(split.rows for split in others),
        references=(*references, *unpredicted),
        score_kind=found.score_kind,
        score_columns=found.score_columns,
        positive=found.positive,
        threshold=found.threshold,
        about=folder.about,
        card=folder.card,
        history=folder.history,
        source=origin.file,
        roles=_role_line(reader, main, list(filters)),
        notes=(*folder.notes, *table.notes, *found.notes, *main.notes, *left_out, *context.notes),
        complete=folder.complete,
        set_aside=main.selection.set_aside,
        no_answer=found.no_answer,
        grades=found.grades,
    )
    if run.ledger.read != len(table):
        raise AssertionError(f"{len(table):,} rows were read, and {run.ledger.read:,} are accounted for.")
    return run if truth is None else _with_unpredicted(run, truth, main, filters, options)


def _filtered(table: Table, filters: dict[str, np.ndarray]) -> RowSelection:
    selection = RowSelection(len(table))
    for name, mask in filters.items():
        selection = selection.keep(selection.take(mask), f"with another value of {public_name(name)}")
    if not selection.size:
        raise InputError("no row meets all the conditions of --where.")
    return selection


def _with_unpredicted(
    run: Run, truth: JoinedTruth, main: Split, filters: dict[str, np.ndarray], options: ReadOptions
) -> Run:
    """Add the labels that should have had a prediction, and have none, to the run's account."""
    missing = truth.unpredicted(main.selection.positions, filters.values())
    for name, wanted in options.wanted_values.items():
        if missing.any() and loose(name) in map(loose, truth.table.names):
            missing &= where.matching_rows(truth.table, truth.table.find(name, "--where"), wanted)
    if not (count := int(missing.sum())):
        return run
    note = f"{truth.name} has {counted(count, 'label')} without a prediction: ids {truth.shown_ids(missing)}."
    if options.common_rows:
        note += " The figures cover only the rows that have one."
    else:
        note += f" The run is incomplete; to accept the other rows, use {Advice(common_rows=True)}."
    return replace(
        run,
        notes=(note, *run.notes),
        complete=run.complete and options.common_rows,
        set_aside=(*run.set_aside, SetAside(count, "with a label but no prediction")),
    )


def _single_outputs(
    table: Table,
    origin: Origin,
    roles: Roles,
    options: ReadOptions,
    declared: list[str] | None,
    truth: JoinedTruth | None,
) -> outputs.Outputs:
    """The truth and the model's outputs, where each row has one class or one value."""
    if not origin.file:
        _refuse_mixed_types(table, roles)
    answers = read_answers(table, roles, options, declared)
    if answers is not None:
        options = replace(options, free_text=True)
    is_ordinal, declared = grades.ordered_classes(table, roles, options, declared)
    has_classes = declared is not None or is_ordinal or options.hierarchy is not None
    task = decide_task(table, roles, options, has_classes)
    found = _outputs(table, roles, options, declared, task, origin.folder)
    if answers is not None:
        found.answers, found.notes = answers.text, answers.notes + found.notes
    if is_ordinal:
        if options.classes is None and not table.orders.get(roles.target):
            grades.check_not_alphabetical(found.classes[: found.no_answer])
        found.grades = grades.grades(found.classes[: found.no_answer])
    if truth is not None:
        check_against_own_labels(table, roles, found)
    return found


def _outputs(
    table: Table,
    roles: Roles,
    options: ReadOptions,
    declared: list[str] | None,
    task: LabelKind,
    folder: Folder,
) -> outputs.Outputs:
    targets = [reference.target for reference in folder.references]
    if task == "regression":
        return replace(outputs.regression(table, roles), references=targets)
    known = [labels.labels_of("target of the references", values.as_column(target)) for target in targets]
    found = outputs.classification(table, roles, options, declared, known)
    if not folder.about:
        doubts.check_readings(table, roles, found, options)
    return found


def _picture_base(origin: Origin, options: ReadOptions) -> Path:
    if options.images is None:
        return origin.base.absolute()
    if not Path(options.images).is_dir():
        raise InputError(f"--images {Path(options.images).name} is not a folder. Check the path.")
    return Path(options.images).absolute()


def _splits(
    reader: SplitReader, selections: dict[str | None, RowSelection], options: ReadOptions
) -> tuple[list[Split], list[Reference], list[str]]:
    """The split to report comes first. One without predictions is a reference, and a faulty one is left out."""
    found, references, notes = [], [], []
    for i, (name, selection) in enumerate(selections.items()):
        # Training rows give no figure, and are often oversampled, so their repeats are not worth a question.
        is_training = i > 0 and str(name).lower() in TRAINING_SPLITS
        if is_training and (reference := reader.reference(name, selection)):
            references.append(reference)
            continue
        try:
            found.append(
                reader.read(name, selection, replace(options, repeats="last") if is_training else options)
            )
        except InputError as error:
            if i == 0:
                raise
            notes.append(f"The split {name!r} is not used: {str(error).partition('. ')[0].rstrip('.')}.")
    return found, references, notes


def _role_line(reader: SplitReader, main: Split, filters: list[str]) -> str:
    roles = reader.roles
    positive = reader.outputs.positive
    played: dict[str, Sequence[str | None]] = {
        "truth": [roles.target],
        "prediction": [roles.predicted],
        "scores": roles.scores.columns if roles.scores else [],
        f"score of {reader.outputs.classes[positive] if positive is not None else ''}": [roles.score],
        "top-1 confidence": [roles.confidence],
        "id": [main.id],
        "split": [roles.split],
        "filter": filters,
        "pass": main.passes,
        **reader.context.columns,
    }
    shown = {
        role: [name or "(unnamed)" for name in names if name is not None] for role, names in played.items()
    }
    return "; ".join(f"{role}: {listing(names, most=3)}" for role, names in shown.items() if names)
