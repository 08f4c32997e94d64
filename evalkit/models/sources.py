"""A picture folder, Dataset or DataLoader as batches of inputs, any of which can be fetched again."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched, chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils import data as torch_data

from evalkit.errors import InputError, check_length, listing
from evalkit.metrics.arrays import to_numpy
from evalkit.models.classifier import batch_size
from evalkit.models.folders import list_pictures
from evalkit.pictures import eight_bit, open_image, upright
from evalkit.progress import track
from evalkit.runs.images.codec import FORMATS
from evalkit.runs.images.pictures import THREADS

type Transform = Callable[[Any], Any]

_TRIES = 1000  # unreadable pictures in a row, after which none is expected to be readable
INPUT_KEYS = ("pixel_values", "image", "img", "input", "inputs", "x")
LABEL_KEYS = ("label", "labels", "target", "y")
# These go through the whole data set, or else through a random part of it that is no use in a report.
_WHOLE_SAMPLERS = (
    torch_data.SequentialSampler,
    torch_data.RandomSampler,
    torch_data.WeightedRandomSampler,
    torch_data.DistributedSampler,
)


class Batch(NamedTuple):
    inputs: Tensor
    labels: np.ndarray  # as the data gives them
    positions: np.ndarray  # in the data


class Source:
    """Labelled inputs. Positions that turn out to be unreadable are left out, and listed in `unreadable`."""

    classes: Sequence[str] | None = None  # what the labels 0, 1, ... stand for, if the data says
    transform: Transform | None = None  # from a picture to an input, where that is known
    ids: Sequence[str] | None = None  # by position; without them, a position is the id
    paths: Sequence[Path] | None = None
    is_folder = False

    def __init__(self) -> None:
        self.unreadable: dict[int, str] = {}  # the reason, by position
        self.device = torch.device("cpu")  # that the batches are sized for

    def batches(self, description: str = "", positions: np.ndarray | None = None) -> Iterator[Batch]:
        """All the inputs, or those at these distinct, ascending positions."""
        raise NotImplementedError

    def first(self) -> Tensor:
        """A batch to try the model on."""
        raise NotImplementedError

    def key(self, position: int) -> int | str:
        return position if self.ids is None else self.ids[position]


class IndexedSource(Source):
    """Anything with a length and items. A `loader` of it supplies its workers, its subset and its collation."""

    def __init__(self, dataset: Any, transform: Transform | None, loader: Any = None) -> None:
        super().__init__()
        self._loader = loader
        self._collate = (
            None if loader is None or loader.collate_fn is torch_data.default_collate else loader.collate_fn
        )
        self._given_transform = transform
        self._items = _Items(dataset, transform, is_raw=self._collate is not None)
        self.positions = np.arange(len(dataset))
        if loader is not None and not (loader.batch_size and isinstance(loader.sampler, _WHOLE_SAMPLERS)):
            drawn = (
                loader.sampler
                if loader.batch_size
                else [at for batch in loader.batch_sampler for at in batch]
            )
            self.positions = np.unique([int(position) for position in drawn])
        whole = _whole(dataset)
        self.transform = transform or _own_transform(dataset)
        if getattr(whole, "target_transform", None) is None:
            self.classes = _class_names(whole)
        if hasattr(dataset, "samples") and hasattr(dataset, "class_to_idx"):  # torchvision's ImageFolder
            self.paths = [Path(path) for path, _ in dataset.samples]

    def first(self) -> Tensor:
        for batch in self._load(list(self.positions[:_TRIES, None]), workers=0):
            return batch.inputs
        reason = next(iter(self.unreadable.values()), None)
        raise InputError(f"None of the pictures could be read: {reason}" if reason else "The data is empty.")

    @cached_property
    def _batch_size(self) -> int:
        if self._loader is not None and self._loader.batch_size:
            return self._loader.batch_size
        return batch_size(self.first()[0], self.device)

    def batches(self, description: str = "", positions: np.ndarray | None = None) -> Iterator[Batch]:
        # Starting workers takes longer than fetching a sample does.
        workers = self._loader.num_workers if self._loader is not None and positions is None else 0
        positions = self.positions if positions is None else positions
        groups = [
            positions[start : start + self._batch_size]
            for start in range(0, len(positions), self._batch_size)
        ]
        return self._load(groups, workers, description)

    def _load(self, groups: list[np.ndarray], workers: int, description: str = "") -> Iterator[Batch]:
        options = {}
        if workers:
            options = {
                name: getattr(self._loader, name) for name in ("worker_init_fn", "multiprocessing_context")
            }
        loader = torch_data.DataLoader(
            self._items,
            batch_sampler=(group.tolist() for group in groups),
            collate_fn=partial(_collated, self._collate, self._given_transform),
            num_workers=workers,
            generator=torch.Generator(),  # or else it would draw from the user's own
            **options,
        )
        for batch, unreadable in track(loader, description, len(groups)) if description else loader:
            self.unreadable |= unreadable
            if batch is not None:
                yield batch


class IterableSource(Source):
    """Batches or single examples that can only be gone through. To fetch some again is to go through them all."""

    def __init__(self, items: Iterable[Any], transform: Transform | None, is_batched: bool) -> None:
        super().__init__()
        self._items, self._is_batched, self.transform = items, is_batched, transform
        self._started: tuple[Batch, Iterator[Batch]] | None = None

    def first(self) -> Tensor:
        if self._started is None:  # the pass is kept, since there may be no second one
            batches = self._all()
            if (batch := next(batches, None)) is None:
                raise InputError("The data is empty.")
            self._started = batch, batches
        return self._started[0].inputs

    def batches(self, description: str = "", positions: np.ndarray | None = None) -> Iterator[Batch]:
        started, self._started = self._started, None
        batches = self._all() if started is None else chain(started[:1], started[1])
        for batch in track(batches, description, None):
            if positions is not None:
                wanted = np.isin(batch.positions, positions)
                inputs = batch.inputs[torch.from_numpy(wanted)]
                batch = Batch(inputs, batch.labels[wanted], batch.positions[wanted])
            if len(batch.positions):
                yield batch

    def _all(self) -> Iterator[Batch]:
        done = 0
        for item in self._items if self._is_batched else batched(self._items, 64, strict=False):
            if self._is_batched:
                inputs, labels = _from_batch(item, self.transform)
            else:
                inputs, labels = _stacked([_example(one, self.transform) for one in item])
            yield Batch(inputs, labels, np.arange(done, done + len(labels)))
            done += len(labels)


class PictureFolder(torch_data.Dataset):
    """(picture, label) for each file in a folder of class folders."""

    def __init__(self, folder: Path, mode: str) -> None:
        self.files, self.mode = list_pictures(folder), mode
        self.classes = sorted({label for _, label in self.files})
        self._labels = {label: position for position, label in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, position: int) -> tuple[Image.Image, int]:
        path, label = self.files[position]
        try:
            with open_image(path, FORMATS) as stored:
                return eight_bit(upright(stored)).convert(self.mode), self._labels[label]
        except Exception as error:  # decoders raise errors of every kind on damaged files
            raise OSError(f"{path.name} is damaged, or not a picture.") from error


def folder_source(folder: Path, transform: Transform | None, channels: int) -> Source:
    pictures = PictureFolder(folder, "L" if channels == 1 else "RGB")
    source = IndexedSource(pictures, transform)
    source.paths, source.is_folder = [path for path, _ in pictures.files], True
    source.ids = [path.relative_to(folder).as_posix() for path in source.paths]
    return source


def data_source(data: Any, transform: Transform | None, model_transform: Transform | None) -> Source:
    """From a Dataset, a DataLoader, a pair of arrays or an iterable of batches.

    Without a `transform`, the model's own is used for pictures that the data has not made into tensors.
    """
    if transform is None and model_transform is not None:
        source = data_source(data, partial(_if_picture, model_transform), None)
        source.transform = _own_transform(getattr(data, "dataset", data)) or model_transform
        return source
    if isinstance(data, torch_data.DataLoader):
        if isinstance(data.dataset, torch_data.IterableDataset) or data.batch_sampler is None:
            return IterableSource(data, transform, is_batched=True)
        return IndexedSource(data.dataset, transform, data)
    if isinstance(data, torch_data.IterableDataset):
        return IterableSource(data, transform, is_batched=False)
    if (
        isinstance(data, tuple)
        and len(data) == 2
        and all(isinstance(one, Tensor | np.ndarray) for one in data)
    ):
        check_length("the labels", len(data[1]), len(data[0]))
        return IndexedSource(torch_data.StackDataset(*data), transform)
    if isinstance(data, list | tuple) and data and np.ndim(_parts(data[0])[1]):
        return IterableSource(data, transform, is_batched=True)
    if (
        hasattr(data, "__getitem__")
        and hasattr(data, "__len__")
        and not isinstance(data, Mapping | Tensor | np.ndarray)
    ):
        return IndexedSource(data, transform)
    if isinstance(data, Iterator):
        return IterableSource(data, transform, is_batched=True)
    raise InputError(f"Expected a Dataset, a DataLoader or a folder of pictures, got {type(data).__name__}.")


def _whole(dataset: Any) -> Any:
    return _whole(dataset.dataset) if isinstance(dataset, torch_data.Subset) else dataset


def _own_transform(dataset: Any) -> Transform | None:
    return getattr(_whole(dataset), "transform", None)


def _if_picture(transform: Transform, value: Any) -> Any:
    return transform(eight_bit(value).convert("RGB")) if isinstance(value, Image.Image) else value


@dataclass
class _Items(torch_data.Dataset):
    """Each item with its position; in place of an unreadable one, the error."""

    dataset: Any
    transform: Transform | None
    is_raw: bool  # whether items are left as they are, for the user's own collation

    def __getitem__(self, position: int) -> tuple[int, Any]:
        try:
            item = self.dataset[position]
        except OSError as error:
            return position, error
        return position, item if self.is_raw else _example(item, self.transform)

    def __getitems__(self, positions: list[int]) -> list[tuple[int, Any]]:
        if not isinstance(self.dataset, PictureFolder):  # a user's own code may not be safe in threads
            return [self[position] for position in positions]
        with ThreadPoolExecutor(THREADS) as threads:
            return list(threads.map(self.__getitem__, positions))


def _collated(
    collate: Callable | None, transform: Transform | None, items: list[tuple[int, Any]]
) -> tuple[Batch | None, dict[int, str]]:
    unreadable = {position: str(item) for position, item in items if isinstance(item, OSError)}
    readable = {position: item for position, item in items if position not in unreadable}
    if not readable:
        return None, unreadable
    examples = list(readable.values())
    inputs, labels = _stacked(examples) if collate is None else _from_batch(collate(examples), transform)
    if len(labels) != len(examples):
        raise InputError(
            f"The loader's collate_fn made {len(labels)} rows of {len(examples)} examples, so they cannot be "
            "told apart. Pass iter(loader), to number the rows as they come."
        )
    return Batch(inputs, labels, np.array(list(readable))), unreadable


def _parts(item: Any) -> tuple[Any, Any]:
    """The input and the label of an example or a batch."""
    if isinstance(item, Mapping):
        found = [next((item[key] for key in keys if key in item), None) for keys in (INPUT_KEYS, LABEL_KEYS)]
        if found[0] is not None and found[1] is not None:
            return found[0], found[1]
    elif isinstance(item, list | tuple) and len(item) >= 2:
        return item[0], item[1]
    what = f"the keys {listing(item)}" if isinstance(item, Mapping) else f"a {type(item).__name__}"
    raise InputError(
        f"Expected (input, label) pairs, or dicts of pixel_values or image and label; got {what}."
    )


def as_input(picture: Any, transform: Transform | None) -> Tensor:
    """One input for the model. A Pillow image that nothing has converted becomes (C, H, W) in 0..1."""
    value = picture if transform is None else transform(picture)
    if isinstance(value, Image.Image):
        return torch.tensor(np.atleast_3d(eight_bit(value))).permute(2, 0, 1) / 255
    if isinstance(value, Tensor):
        return value.as_subclass(Tensor)
    if isinstance(value, np.ndarray | list):
        return torch.tensor(np.ascontiguousarray(value))
    raise InputError(f"Expected each input as a tensor, got a {type(value).__name__}. Give a `transform`.")


def _example(item: Any, transform: Transform | None) -> tuple[Tensor, Any]:
    picture, label = _parts(item)
    return as_input(picture, transform), label


def _from_batch(batch: Any, transform: Transform | None) -> tuple[Tensor, np.ndarray]:
    inputs, labels = _parts(batch)
    if transform is None and isinstance(inputs, Tensor):
        return inputs, _labels(labels)
    return _stacked([(as_input(one, transform), label) for one, label in zip(inputs, labels, strict=True)])


def _stacked(examples: list[tuple[Tensor, Any]]) -> tuple[Tensor, np.ndarray]:
    inputs, labels = zip(*examples, strict=True)
    if len(shapes := {tuple(one.shape) for one in inputs}) > 1:
        raise InputError(
            f"The inputs have several shapes: {listing(sorted(shapes), most=3)}. Give a `transform` that "
            "brings them to one size."
        )
    return torch.stack(inputs), _labels(
        [label.tolist() if hasattr(label, "tolist") else label for label in labels]
    )


def _labels(given: Any) -> np.ndarray:
    labels = to_numpy(given)
    labels = labels[:, 0] if labels.ndim == 2 and labels.shape[1] == 1 else labels
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        return labels.argmax(axis=1)
    if labels.ndim != 1 or (labels.dtype.kind == "f" and (labels != np.floor(labels)).any()):
        raise InputError(
            f"Expected one class for each example, got labels such as {labels[0].tolist()!r:.60}. For a regression "
            "or several labels a row, log the model's outputs with RunWriter."
        )
    return labels.astype(np.int64) if labels.dtype.kind in "biuf" else labels.astype(str)


def _class_names(dataset: Any) -> list[str] | None:
    """Those of a torchvision or Hugging Face data set."""
    names = getattr(dataset, "classes", None)
    if isinstance(features := getattr(dataset, "features", None), Mapping):
        names = next((getattr(features[key], "names", None) for key in LABEL_KEYS if key in features), names)
    if not isinstance(names, list | tuple):
        return None
    return [", ".join(name) if isinstance(name, tuple) else str(name) for name in names]
