"""Whether a table's truth has several labels a row, and which columns hold it."""

from dataclasses import replace

from evalkit.errors import Advice, InputError, counted, listing
from evalkit.reading import headers
from evalkit.reading.columns import rivals
from evalkit.reading.columns.classes import given_classes
from evalkit.reading.columns.families import named_columns
from evalkit.reading.columns.labels import MULTILABEL
from evalkit.reading.columns.roles import candidates, sampling_columns
from evalkit.reading.headers import Rank
from evalkit.reading.multilabel import flags, tags, wide
from evalkit.reading.multilabel.flags import LabelColumns
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table, loose


def find_true_labels(table: Table, outputs: Table, options: ReadOptions) -> LabelColumns | None:
    """The truth in `table`, if the task is multi-label. `outputs` holds the predictions, and may be the same.

    Rows that each have one label are single-label. Where some have none and none has several, it asks.
    """
    is_declared = options.task == "multilabel"
    if not is_declared and (options.task or options.ordinal or options.hierarchy or options.free_text):
        return None
    columns = _columns(table, outputs, options)
    if not columns and is_declared:
        raise InputError(
            "no columns look like the true labels. Name them with --target: one column of tags or of lists, "
            f"a,b,c, or a pattern such as 'true_*'. {table.listed()}"
        )
    if not columns or not (is_declared or _may_hold_several(table, columns, options)):
        return None
    try:
        found = read_labels(table, columns, _output_separator(outputs))
    except tags.SequencesError:
        if is_declared:
            raise
        return None
    if not (is_declared or _is_multilabel(found)):
        return None
    if len(columns) > 1 and options.target is None and (others := _without_outputs(table, columns, outputs)):
        note = f"{listing(others)} could be labels too, but nothing predicts them. They are not scored."
        return replace(found, notes=(*found.notes, note))
    return found


def _without_outputs(table: Table, columns: list[str], outputs: Table) -> list[str]:
    """Other columns of 0 and 1 that are named as the labels' are, or stand beside them in a file of labels."""
    chosen = set(columns)
    groups = [one for one in wide.column_groups(table.names) if chosen <= one.columns.keys()]
    alike = {name for one in groups if one.role or table is not outputs for name in one.columns} - chosen
    return [
        name
        for name in table.names
        if name in alike and table.holds_numbers(name) and flags.holds_flags(table, name)
    ]


def read_labels(table: Table, columns: list[str], separator: str | None) -> LabelColumns:
    """From a column a label, or from one column. `separator` is that of the other side's joined tags."""
    if len(columns) > 1:
        return flags.read_flags(table, columns, wide.label_names(columns))
    (name,) = columns
    if flags.holds_flag_lists(table, name) or (table.axes(name) > 1 and not table.holds_integer_lists(name)):
        return flags.read_flags(table, columns, table.headers.get(name))
    return tags.read_tags(table, name, tags.separator_of(table, name, separator))


def _output_separator(outputs: Table) -> str | None:
    return next((tags.separator_of(outputs, name) for name in candidates(outputs, "predicted")), None)


def _may_hold_several(table: Table, columns: list[str], options: ReadOptions) -> bool:
    if len(columns) > 1 or flags.holds_flag_lists(table, columns[0]):
        return True
    listed = () if options.classes is None else given_classes(options.classes, options.encoding)
    return tags.holds_tags(table, columns[0], listed)


def _is_multilabel(found: LabelColumns) -> bool:
    sizes = found.present.sizes[~found.blank]
    if (
        not len(sizes) or (sizes == found.present.width).all()
    ):  # lists of all the classes, as a model ranks them
        return False
    if sizes.max() > 1 or len(found.unknown.labels):
        return True
    if sizes.min() == 0:
        raise InputError(
            t"{found.title} gives no row several labels, and {counted(int((sizes == 0).sum()), 'row')} none. "
            t"If a row may have any number of labels, use {MULTILABEL}. If it has one class, and those rows "
            t"lack theirs, use {Advice(task='classification')}."
        )
    return False


def _columns(table: Table, outputs: Table, options: ReadOptions) -> list[str]:
    if options.target is not None:
        wanted = str(options.target)
        is_one = loose(wanted) in map(loose, table.names) and "*" not in wanted
        return [table.find(wanted, "--target")] if is_one else _named(table, wanted)
    taken = {*sampling_columns(table, options), *(options.named if table is outputs else ())}
    free = [name for name in table.names if name not in taken]
    named = [name for name in candidates(table, "target") if name in free]
    if named and headers.rank(named[0]) <= Rank.PLAIN:
        return _best(table, named, options)
    if paired := _paired(table, free, outputs):
        return paired
    rest = [name for name in free if headers.claim(name).role not in ("id", "split", "pictures", "text")]
    if table is not outputs and len(rest) == 1:
        return rest
    listed = [name for name in free if headers.is_only(name, "TAGS")]
    if unpaired := _unpaired(table, rest, is_alone=table is not outputs and not listed):
        return unpaired
    return _best(table, named, options) or listed[:1]


def _named(table: Table, wanted: str) -> list[str]:
    return named_columns(table, wanted, "--target") if "," in wanted or "*" in wanted else []


def _best(table: Table, named: list[str], options: ReadOptions) -> list[str]:
    """Of the columns named for the truth, the one to read. Beside gold, labels is what the model ranked."""
    best = rivals.best_claims(named)
    best = [name for name in best if not headers.may_list_classes(name)] or best
    several = [name for name in best if _may_hold_several(table, [name], options)]
    if len(several) > 1:
        raise rivals.ambiguity_error(several, "the true labels", [Advice(target=name) for name in several])
    return best if len(best) == 1 else several * (options.task == "multilabel")


def _paired(table: Table, free: list[str], outputs: Table) -> list[str]:
    """The most columns of 0 and 1 that have namesakes among the outputs; or one column such as genres."""
    groups = wide.column_groups(free)
    theirs = groups if table is outputs else wide.column_groups(outputs.names)
    found: list[str] = []
    for group in (group for group in groups if group.role in ("target", "")):
        roles = ("predicted", "scores", "") if group.role or table is not outputs else ("predicted", "scores")
        columns = list(group.among(set().union(*(other.labels for other in theirs if other.role in roles))))
        flagged = [name for name in columns if table.axes(name) == 1 and flags.holds_flags(table, name)]
        if table is not outputs:  # which shares ids and metadata with the outputs too
            columns = [name for name in columns if name in flagged or _is_nearly_flags(table, name)]
        is_lone_pair = not found and table is outputs and len(columns) == 1
        if is_lone_pair or len(flagged) > max(len(found), len(columns) // 2, 1):
            found = columns
    return found


def _is_nearly_flags(table: Table, name: str) -> bool:
    """A label with a slip in it must be refused, and not left out."""
    values = table.sample_numbers(name)
    return values is not None and ((values == 0) | (values == 1)).mean() > 0.8


def _unpaired(table: Table, names: list[str], is_alone: bool) -> list[str]:
    """Columns of 0 and 1 with a word for the truth in their headers; or any, in a file of labels alone."""
    for group in wide.column_groups(names):
        if group.role == "target" and len(group.columns) > 1:
            columns = list(group.columns)
            if all(table.axes(name) == 1 and flags.holds_flags(table, name) for name in columns):
                return columns
    if not is_alone:
        return []
    flagged = [name for name in names if table.axes(name) == 1 and flags.holds_flags(table, name)]
    has_own_truth = not set(candidates(table, "target")) <= set(flagged)
    return flagged if len(flagged) > max(len(names) // 2, 1) and not has_own_truth else []
