"""Which process this is: one of several ranks, or a worker that is importing the user's script again."""

import hashlib
import multiprocessing
import os
import secrets
import sys
from pathlib import Path
from typing import NamedTuple

_LAUNCH = (
    "TORCHELASTIC_RUN_ID",
    "TORCHELASTIC_RESTART_COUNT",
    "MASTER_PORT",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
)


class Team(NamedTuple):
    """This process's place among those that write a run."""

    rank: int = 0
    ranks: int = 1
    launch: str = ""


def find_team() -> Team:
    """From torch's process group if there is one, or else from the variables that torchrun sets."""
    distributed = sys.modules.get("torch.distributed")
    marks = [os.environ.get(name, "") for name in _LAUNCH]
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        rank, ranks = distributed.get_rank(), distributed.get_world_size()
        # The first rank to get here sets the key, and all of them read it back.
        store = distributed.distributed_c10d._get_default_store()
        marks = [marks[1], store.compare_set("evalkit/launch", "", secrets.token_hex(8)).decode()]
    elif os.environ.get("RANK", "").isdigit() and os.environ.get("WORLD_SIZE", "").isdigit():
        rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        if os.environ.get("LOCAL_WORLD_SIZE") == str(ranks):  # on one node, torchrun's log folder is unique
            marks.append(str(Path(os.environ.get("TORCHELASTIC_ERROR_FILE", "")).parent.parent))
    else:
        return Team()
    return Team(rank, ranks, hashlib.sha256(repr(marks).encode()).hexdigest()[:16]) if ranks > 1 else Team()


def is_worker_starting() -> bool:
    """Whether multiprocessing is running the top of the user's script again, to start a worker.

    This is the flag by which multiprocessing itself tells, under both forkserver and spawn.
    """
    return getattr(multiprocessing.current_process(), "_inheriting", False)
