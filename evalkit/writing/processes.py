"""Which process this is: one of several ranks, or a worker that is importing the user's script again."""

import hashlib
import multiprocessing
import os
import secrets
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

# Lightning does not tell a process how many others each node has, so ranks are numbered with room to spare.
_RANKS_PER_NODE = 1000


class Team(NamedTuple):
    """This process's place among those that write a run."""

    rank: int = 0
    ranks: int = 1
    launch: str = ""  # a token that the processes of one job share
    # False where the variables may mislead: a lone process may yet start others, as under Lightning, and
    # SLURM's tasks may each write a run of their own.
    certain: bool = True
    started_by_rank_0: bool = False  # so rank 0 may have opened the run believing itself alone
    restarted: bool = False  # so it may have died before opening a run that the other ranks did open


def find_team() -> Team:
    """From torch's process group if there is one, or else from a launcher's environment variables."""
    if distributed := _process_group():
        return _group_team(distributed)
    if os.environ.get("RANK", "").isdigit() and "WORLD_SIZE" in os.environ:
        return _torchrun_team()
    if _number("WORLD_SIZE") > 1 and ("LOCAL_RANK" in os.environ or "NODE_RANK" in os.environ):
        return _lightning_team()
    if _number("SLURM_NTASKS") > 1 and "SLURM_PROCID" in os.environ:
        return _slurm_team()
    return Team(certain=False)


def confirm_team(team: Team) -> Team:
    """An uncertain team, brought up to date with any ranks that have started since it was found."""
    distributed = _process_group()
    ranks = distributed.get_world_size() if distributed else 1
    if team.rank == 0 and "LOCAL_RANK" in os.environ:  # Lightning sets it on starting the other ranks
        ranks = max(ranks, _number("WORLD_SIZE"))
        launch = _lightning_launch(ranks)
    else:
        launch = team.launch
    return Team(team.rank, ranks, launch) if ranks > 1 else team


def _process_group() -> ModuleType | None:
    """`torch.distributed`, if it is loaded and has a process group."""
    distributed = sys.modules.get("torch.distributed")
    is_initialized = getattr(distributed, "is_initialized", None)
    return distributed if is_initialized and is_initialized() else None


def _group_team(distributed: ModuleType) -> Team:
    ranks = distributed.get_world_size()
    if ranks == 1:
        return Team()
    # The first rank to get here sets the key, and all of them read it back.
    store = distributed.distributed_c10d._get_default_store()
    shared = store.compare_set("evalkit/launch", "", secrets.token_hex(8)).decode()
    return _elastic_team(distributed.get_rank(), ranks, [shared])


def _torchrun_team() -> Team:
    ranks = _number("WORLD_SIZE")
    if ranks <= 1:
        return Team()
    job = _variables("TORCHELASTIC_RUN_ID", "MASTER_PORT", "SLURM_JOB_ID", "SLURM_STEP_ID")
    return _elastic_team(_number("RANK"), ranks, job)


def _elastic_team(rank: int, ranks: int, job: list[str]) -> Team:
    """The team of a `job` that torchrun may have started more than once."""
    restarts = _number("TORCHELASTIC_RESTART_COUNT")
    # Each node has its own restart count and log folder, so these tell starts apart only on a single node.
    if _number("LOCAL_WORLD_SIZE") == ranks:
        log_folder = Path(os.environ.get("TORCHELASTIC_ERROR_FILE", "")).parent.parent
        job = [*job, str(restarts), str(log_folder)]
    return Team(rank, ranks, _token(ranks, job), restarted=restarts > 0)


def _lightning_team() -> Team:
    rank = _number("NODE_RANK") * _RANKS_PER_NODE + _number("LOCAL_RANK")
    ranks = _number("WORLD_SIZE")
    return Team(rank, ranks, _lightning_launch(ranks), started_by_rank_0=0 < rank < _RANKS_PER_NODE)


def _lightning_launch(ranks: int) -> str:
    return _token(ranks, _variables("MASTER_PORT"))


def _slurm_team() -> Team:
    launch = _token(_variables("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"))
    return Team(_number("SLURM_PROCID"), _number("SLURM_NTASKS"), launch, certain=False)


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def _variables(*names: str) -> list[str]:
    return [os.environ.get(name, "") for name in names]


def _token(*marks: object) -> str:
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:16]


def is_worker_starting() -> bool:
    """Whether multiprocessing is running the top of the user's script again, to start a worker.

    This is the flag by which multiprocessing itself tells, under both forkserver and spawn.
    """
    return getattr(multiprocessing.current_process(), "_inheriting", False)
