"""`sync` between real processes, over gloo on the loopback interface."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

LOOPBACK = {"linux": {"GLOO_SOCKET_IFNAME": "lo"}, "darwin": {"GLOO_SOCKET_IFNAME": "lo0"}}.get(
    sys.platform, {}
)
ENVIRONMENT = os.environ | LOOPBACK | {"OMP_NUM_THREADS": "1"}

WORKER = """
import json, sys
import torch, torch.distributed as dist
from evalkit import InputError, MetricLogger, logger

rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=3)
seen = {}

m = MetricLogger()
m.log(*[([], []), (["dog", "cat"], ["dog", "dog"]), (["ant"], ["dog"], [0.5])][rank])
m.sync()
seen["text"] = m.sync().classes, m.sync().cells()
seen["own"] = m.n

m = MetricLogger()
m.log(*[([1], [0]), ([], []), ([4], [4])][rank])
seen["integers"] = m.sync().classes, m.sync().cells()

logger._stays_on_device = torch.is_tensor
m = MetricLogger(2)
m.log(torch.eye(2), torch.tensor([0, 7 if rank == 1 else 1]))
try:
    m.sync()
except InputError as error:
    seen["error"] = str(error)
seen["after"] = m.sync().n

print(json.dumps(seen))
dist.destroy_process_group()
"""


def test_ranks_with_different_classes_no_rows_or_a_bad_batch(tmp_path):
    commands = [[sys.executable, "-c", WORKER, str(rank), (tmp_path / "store").as_uri()] for rank in range(3)]
    ranks = [
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT) for command in commands
    ]
    try:
        results = [json.loads(rank.communicate(timeout=180)[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [seen["own"] for seen in results] == [0, 2, 0.5]
    for seen in results:
        assert seen["text"] == [["ant", "cat", "dog"], [[2, 0, 0.5], [2, 1, 1], [2, 2, 1]]]
        assert seen["integers"] == [[0, 1, 2, 3, 4], [[0, 1, 1], [4, 4, 1]]]
        assert re.match("Rank 1: .*got 7", seen["error"])
        assert seen["after"] == 4


def test_the_documented_torchrun_loop_counts_each_row_once(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "metric-logger.md").read_text(encoding="utf-8")
    (script,) = [
        block for block in re.findall(r"```python\n(.*?)```", page, re.S) if "DistributedSampler" in block
    ]
    (tmp_path / "evaluate.py").write_text(script, encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    command = [*torchrun, "--nproc-per-node=2", "evaluate.py"]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    assert "5 0.8" in done.stdout.splitlines()
