"""Reports on large Parquet runs, and on a tenth of each. Needs 6 GB of scratch disk, and pyarrow 12 GB of memory."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import Cost, batches, cost, print_table, report_cost, scratch

from evalkit import RunWriter

READ = "import sys, pyarrow.parquet as pq; pq.read_table(sys.argv[1])"


def measured(n: int, k: int) -> tuple[Cost, Cost]:
    """A report, and only reading the same files with pyarrow."""
    with scratch() as folder:
        with RunWriter(Path(folder) / "run", classes=k) as run:
            done = 0
            for logits, target in batches(n, k):
                run.log(logits, target, ids=np.arange(done, done := done + len(target)))
        reading = cost([sys.executable, "-c", READ, Path(folder) / "run" / "predictions"])
        return report_cost(Path(folder) / "run", repeats=1), reading


def rows() -> Iterator[list[str]]:
    for n, k in ((10_000_000, 10), (1_280_000, 1000)):
        (small, _), (large, reading) = measured(n // 10, k), measured(n, k)
        times = (f"{seconds:.1f} s" for seconds in (small.seconds, large.seconds))
        yield [
            f"{n:,} x {k:,}",
            *times,
            f"{large.seconds / small.seconds:.1f}x",
            f"{large.megabytes:,.0f} MB",
            f"{reading.seconds:.1f} s, {reading.megabytes:,.0f} MB",
            f"{large.seconds / reading.seconds:.1f}x",
        ]


if __name__ == "__main__":
    print_table(
        ["Run", "A tenth of it", "All", "Growth", "Memory", "Reading it with pyarrow", "Against that"], rows()
    )
