"""A run in memory: what every reader produces and every analysis takes."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from evalkit.metrics.hierarchy import Hierarchy
from evalkit.metrics.label_sets import MultiLabels
from evalkit.runs import arrow
from evalkit.runs.blocks import Matrix
from evalkit.runs.ledger import Ledger, SetAside

if TYPE_CHECKING:  # a dataclass evaluates its annotations, so a lazy import would load Pillow
    from evalkit.runs.examination import Examination
    from evalkit.runs.images.pictures import Pictures

type LabelKind = Literal["classification", "regression", "multilabel"]
type ScoreKind = Literal["probs", "logits", "ranking"]

TRAINING_SPLITS = ("train", "training")
VALIDATION_SPLITS = ("val", "valid", "validation", "dev")


@dataclass(frozen=True)
class Rows:
    """The labelled rows of one split, at least one, in the order of the file."""

    split: str | None
    target: np.ndarray  # int32 positions in `Run.classes`, or finite float64 for regression
    predicted: np.ndarray | None = None  # like `target`; None when the scores decide
    confidence: np.ndarray | None = None  # of the prediction, 0..1, in the input's own precision
    scores: Matrix | None = None  # a column a class; one binary score becomes (1 - p, p) or (0, z)
    ids: pa.ChunkedArray | None = None  # distinct integers or strings, without absolute paths
    pictures: Pictures | None = None
    text: pa.ChunkedArray | None = None  # the model's input, when it is text
    embeddings: Matrix | None = None
    metadata: Mapping[str, pa.ChunkedArray] = frozendict()  # numbers, booleans or strings
    positions: np.ndarray | None = None  # each row's place in its split, once rows were left out
    answers: pa.ChunkedArray | None = None  # a language model's own words, which `predicted` was matched from
    label_sets: MultiLabels | None = None  # then `target` and `predicted` are these sets' fingerprints

    def __len__(self) -> int:
        return len(self.target)

    @property
    def is_training(self) -> bool:
        return (self.split or "").lower() in TRAINING_SPLITS

    def keys(self, rows: np.ndarray) -> pa.Array | pa.ChunkedArray:
        """What these rows are known by: their ids, or else their positions in the split."""
        if self.ids is not None:
            return arrow.take(self.ids, rows)
        return arrow.from_numpy(rows if self.positions is None else self.positions[rows])

    def names(self, rows: np.ndarray) -> list[str]:
        """Their `keys` as text."""
        return list(map(str, self.keys(np.asarray(rows, int)).to_pylist()))

    def label_texts(self, rows: np.ndarray, classes: tuple[str, ...]) -> list[str]:
        """Their true classes, or sets of labels, as text."""
        if self.label_sets is not None:
            return self.label_sets.true.take(rows).texts(classes)
        return [classes[k] for k in self.target[rows]]

    def subset(self, rows: np.ndarray) -> Rows:
        """The rows at these ascending, distinct positions, under the names that they have now."""
        return replace(
            self,
            target=self.target[rows],
            predicted=None if self.predicted is None else self.predicted[rows],
            confidence=None if self.confidence is None else self.confidence[rows],
            scores=None if self.scores is None else self.scores.subset(rows),
            ids=None if self.ids is None else arrow.take(self.ids, rows),
            pictures=None if self.pictures is None else self.pictures.subset(rows),
            text=None if self.text is None else arrow.take(self.text, rows),
            embeddings=None if self.embeddings is None else self.embeddings.subset(rows),
            metadata={name: arrow.take(column, rows) for name, column in self.metadata.items()},
            positions=rows if self.positions is None else self.positions[rows],
            answers=None if self.answers is None else arrow.take(self.answers, rows),
            label_sets=None if self.label_sets is None else self.label_sets.subset(rows),
        )


@dataclass(frozen=True)
class Reference:
    """A split known without predictions, usually the training set."""

    split: str
    target: np.ndarray  # as in `Rows`
    ids: pa.ChunkedArray | None = None
    hashes: np.ndarray | None = None  # a fingerprint a row
    sketches: np.ndarray | None = None  # as in `Survey`
    pictures: Pictures | None = None
    metadata: Mapping[str, pa.ChunkedArray] = frozendict()
    label_sets: MultiLabels | None = None


@dataclass(frozen=True)
class Run:
    """Everything that was read: the split to report on, and what is known around it."""

    name: str
    task: LabelKind
    classes: tuple[str, ...]  # distinct, in score-column order; empty for regression
    rows: Rows
    others: tuple[Rows, ...] = ()  # the remaining splits, never pooled with `rows`
    references: tuple[Reference, ...] = ()
    score_kind: ScoreKind | None = None  # when declared; otherwise the analysis decides from the values
    score_columns: tuple[str, ...] = ()  # where the scores came from, for messages: one name, or one a class
    positive: int | None = None  # with two classes, the positive one, when it is known
    threshold: float | None = None  # the cut that turned one binary score into `predicted`, in its units
    label_thresholds: tuple[float, ...] | None = None  # one a label, once they have been chosen
    about: Mapping[str, Any] = frozendict()  # run.json
    card: Mapping[str, Any] = frozendict()  # card.yaml
    history: Mapping[str, np.ndarray] = frozendict()  # float columns, `epoch` among them
    source: str = ""  # the file's name, without its folder
    roles: str = ""  # one line: which column played which role
    notes: tuple[str, ...] = ()  # what a reader of the report must know, as sentences
    complete: bool = True  # False when rows that should have been scored are missing
    set_aside: tuple[SetAside, ...] = ()  # everything that was read and is not in `rows`
    no_answer: int | None = None  # the last of `classes`, when it stands for no answer and is no class
    grades: tuple[float, ...] | None = None  # where each class lies on the scale, if they are in order
    hierarchy: Hierarchy | None = None  # like `grades`, it has no entry for `no_answer`
    examination: Examination | None = None  # what a live model showed

    @property
    def ledger(self) -> Ledger:
        return Ledger(len(self.rows), self.set_aside)

    @property
    def positive_class(self) -> int:
        """Of two classes, the one that a single score is for."""
        return 1 if self.positive is None else self.positive

    @property
    def validation(self) -> Rows | None:
        """A validation split other than the one being reported."""
        return next((rows for rows in self.others if (rows.split or "").lower() in VALIDATION_SPLITS), None)

    @property
    def training(self) -> list[Rows | Reference]:
        """The references and the other splits that hold training rows."""
        known: list[Rows | Reference] = [*self.references, *self.others]
        return [rows for rows in known if (rows.split or "").lower() in TRAINING_SPLITS]

    def on(self, executor: Executor | None) -> Run:
        """The same run, with the work on its scores going through `executor`."""

        def moved(rows: Rows) -> Rows:
            return rows if rows.scores is None else replace(rows, scores=rows.scores.on(executor))

        return replace(self, rows=moved(self.rows), others=tuple(map(moved, self.others)))
