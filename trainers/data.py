"""Data sets in memory, in fixed splits that do not depend on the training seed."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy from sklearn.model_selection import train_test_split

SPLIT_SEED = 42


@dataclass(frozen=True)
class Preprocessing:
    """How a picture becomes a model's input: ``(pixel / white - mean) / std`` at `size` x `size`.

    `ink` is "light" or "dark" for a shape on a plain ground, and empty for photographs. Such a shape
    is fitted into `box` pixels or, with `narrow`, made that tall, upright and at most `narrow` wide.
    Handwriting has strokes `stroke` pixels wide. `speckled` pictures may have noise on their ground.
    """

    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    white: int = 255
    ink: str = ""
    box: int = 0
    narrow: int = 0
    stroke: float = 0.0
    speckled: bool = False

    @property
    def channels(self) -> int:
        return len(self.mean)

    def facts(self) -> dict[str, Any]:
        """The part that someone who feeds the model needs to know, for run.json."""
        facts = {"size": f"{self.size} x {self.size}", "channels": self.channels}
        facts |= {"scale": f"1/{self.white}", "mean": list(self.mean), "std": list(self.std)}
        polarity = {"light": "light on black", "dark": "black on white"}
        return facts | ({"polarity": polarity[self.ink]} if self.ink else {})


@dataclass(frozen=True)
class DataSplit:
    """Rows of one split: uint8 `images` (N, H, W, C), and `target`, `ids` and `metadata` of length N."""

    images: np.ndarray
    target: np.ndarray
    ids: np.ndarray
    metadata: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: np.ndarray | slice) -> DataSplit:
        metadata = {name: column[rows] for name, column in self.metadata.items()}
        return DataSplit(self.images[rows], self.target[rows], self.ids[rows], metadata)

    def subset(self, limit: int) -> DataSplit:
        return self[sample_rows(len(self), limit)] if limit else self


@dataclass(frozen=True)
class Data:
    """A data set. `classes` is empty for a regression; `probes` are named pictures to try the model on."""

    name: str
    classes: list[str]
    preprocessing: Preprocessing
    train: DataSplit
    val: DataSplit
    test: DataSplit
    probes: dict[str, np.ndarray] = field(default_factory=dict)

    def subset(self, limit: int) -> Data:
        """At most `limit` rows a split, under a name that says so. Zero keeps everything."""
        if not limit:
            return self
        train, val, test = (split.subset(limit) for split in (self.train, self.val, self.test))
        name = f"{self.name}, at most {limit:,} rows a split"
        return replace(self, name=name, train=train, val=val, test=test)

    def fingerprint(self) -> str:
        """Changes with any class name, picture or label that training sees."""
        digest = hashlib.sha256(ascii(self.classes).encode())
        for split in (self.train, self.val):
            digest.update(np.ascontiguousarray(split.images).data)
            digest.update(split.target.tobytes())
        return digest.hexdigest()

    def summary(self) -> str:
        """One line on the sizes and balance of the data, to read before training."""
        sizes = f"{len(self.train):,} training, {len(self.val):,} validation and {len(self.test):,} test"
        side, target = self.preprocessing.size, self.train.target
        if self.classes:
            counts = np.bincount(target, minlength=len(self.classes))
            each = " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))
            spread = f"{len(counts):,} classes of {each} training pictures"
        else:
            spread = f"targets from {target.min():.2f} to {target.max():.2f}"
        return f"{self.name}: {sizes} pictures at {side} x {side}; {spread}."


def to_bytes(pixels: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """A model's pixels as an ordinary picture's, with 255 for white."""
    white = preprocessing.white
    return pixels if white == 255 else np.rint(pixels * (255 / white)).astype(np.uint8)


def sample_rows(rows: int, most: int) -> np.ndarray:
    """A fixed random choice of at most `most` positions below `rows`, in order."""
    return np.sort(np.random.RandomState(SPLIT_SEED).permutation(rows)[:most])


def hold_out(split: DataSplit, size: int | float) -> tuple[DataSplit, DataSplit]:
    """Part `split` into the rest and `size` rows (a count or a share), keeping the class balance."""
    rows = np.arange(len(split))
    rest, held = train_test_split(rows, test_size=size, stratify=split.target, random_state=SPLIT_SEED)
    return split[rest], split[np.sort(held)]
