"""A Dask cluster as a `concurrent.futures.Executor`."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib.util import find_spec

lazy from distributed import Client, KilledWorker

from evalkit.errors import InputError

PATIENCE = 10  # seconds to wait for the scheduler, and then for a first worker


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    """The executor of the scheduler at `address`, or None without one. Dask reruns a lost worker's tasks."""
    if address is None:
        yield None
        return
    if find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask. In evalkit's folder, run: pip install '.[dask]'")
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError as error:
            raise InputError(
                f"The scheduler at {address} has no workers. Start one with `dask worker`."
            ) from error
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise InputError(
                f"Workers at {address} died repeatedly on one block; give them more memory."
            ) from error
