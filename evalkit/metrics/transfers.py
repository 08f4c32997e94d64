"""Batches on their way from a GPU to main memory. Nothing waits for the device until a read."""

import copy
from collections import deque
from collections.abc import Callable
from typing import Any

import torch

from evalkit.errors import InputError


class Transfers:
    """Copies that the device makes in its own time. A batch is counted once all of it has arrived.

    The queue stays short, since a device lets the host run only so far ahead of it.
    """

    def __init__(self) -> None:
        self._queue: deque[tuple[list[Any], list[Any]]] = deque()  # each batch, and the events that follow it
        self._counted = self._dropped = 0
        self._first_fault = ""

    def start(self, *batch: Any) -> None:
        """Begin to copy a batch of tensors, arrays and None. None of them is kept."""
        copies = [_copied(item) for item in batch]
        devices = {item.device for item in batch if isinstance(item, torch.Tensor)}
        self._queue.append((copies, [_event_on(device) for device in devices if device.type == "cuda"]))

    def deliver(self, count: Callable[..., None], wait: bool) -> None:
        """Call `count` with each batch that has arrived, or with all of them after a `wait`."""
        while self._queue and (wait or all(event.query() for event in self._queue[0][1])):
            batch, events = self._queue.popleft()
            for event in events if wait else ():
                event.synchronize()
            self._counted += 1
            try:
                count(*batch)
            except InputError as error:
                self._dropped += 1
                self._first_fault = self._first_fault or f"Batch {self._counted}: {error}"

    def raise_faults(self) -> None:
        if self._dropped:
            raise InputError(
                f"Left out {self._dropped:,} of the {self._counted:,} batches logged on a device since the last "
                f"read; the others are counted. {self._first_fault}"
            )


def _copied(item: Any) -> Any:
    if not isinstance(item, torch.Tensor):
        return copy.copy(item)
    # Only CUDA has an event to say when the copy is done. It goes to pinned memory, which is why it need not wait.
    return item.detach().to("cpu", non_blocking=item.is_cuda, copy=True)


def _event_on(device: torch.device) -> Any:
    return torch.cuda.current_stream(device).record_event()
