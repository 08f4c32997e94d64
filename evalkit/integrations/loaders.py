"""Which rows of its data set a PyTorch loader gives, as far as its sampler tells."""

from collections.abc import Mapping
from typing import Any

from torch.utils.data import DistributedSampler, SequentialSampler

from evalkit.errors import InputError


class LoaderPass:
    """Follows one pass over a loader, batch by batch."""

    def __init__(self, loader: Any) -> None:
        self._batch_size = getattr(loader, "batch_size", None)
        batch_sampler = getattr(loader, "batch_sampler", None)
        sampler = getattr(batch_sampler, "sampler", None) or getattr(loader, "sampler", None)
        # Other samplers may give another order each time that they are asked.
        is_repeatable = type(sampler) in (SequentialSampler, DistributedSampler)
        self._indices = list(sampler) if is_repeatable and getattr(loader, "in_order", True) else None  # type: ignore[arg-type]
        self._length = self._own_length = None
        if isinstance(sampler, DistributedSampler):
            # It evens out the ranks' shares with a repeated row at the end of some.
            self._length = len(sampler)
            self._own_length = len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))  # type: ignore[arg-type]
        self._is_prebatched = batch_sampler is None  # so each of the sampler's items is a whole batch
        self._seen = 0

    def own_rows(self, rows: dict[str, Any]) -> dict[str, Any] | None:
        """The keywords of `RunWriter.log` for the next batch, without padding, and with ids if they are known.

        None if the whole batch is padding.
        """
        n, start = len(rows["target"]), self._seen
        is_padded = self._own_length is not None and self._own_length < (self._length or 0)
        if self._is_prebatched:
            self._seen += 1
            return None if is_padded and self._seen == self._length else rows
        total = len(self._indices) if self._indices is not None else self._length
        if self._batch_size and total is not None and n != min(self._batch_size, total - start):
            if is_padded:
                raise InputError(
                    f"The step gave {n:,} rows for a batch of another size, so the sampler's repeated row cannot be "
                    "told apart. Return one row an example; for tokens, (N, T, K) scores and (N, T) labels."
                )
            self._indices = None
        self._seen += n
        if self._indices is not None and self._batch_size and rows.get("ids") is None:
            rows = rows | {"ids": self._indices[start : start + n]}
        if is_padded and self._seen == self._length:
            return {name: _without_last(values) for name, values in rows.items()}
        return rows


def _without_last(values: Any) -> Any:
    if isinstance(values, Mapping):
        return {name: _without_last(column) for name, column in values.items()}
    is_one_for_all = (
        isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0
    )
    return values if is_one_for_all else values[:-1]
