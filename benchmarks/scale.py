"""Reports on Parquet runs too large to hold at once, and on a tenth of each. Needs 6 GB of scratch disk."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import Cost, batches, print_table, report_cost, scratch

from evalkit import RunWriter


def measured(n: int, k: int) -> Cost:
    with scratch() as folder:
        with RunWriter(Path(folder) / "run", classes=k) as run:
            done = 0
            for logits, target in batches(n, k):
                run.log(logits, target, ids=np.arange(done, done := done + len(target)))
        return report_cost(Path(folder) / "run", repeats=1)


def rows() -> Iterator[list[str]]:
    for n, k in ((10_000_000, 10), (1_280_000, 1000)):
        small, large = measured(n // 10, k), measured(n, k)
        times = (f"{seconds:.1f} s" for seconds in (small.seconds, large.seconds))
        yield [
            f"{n:,} x {k:,}",
            *times,
            f"{large.seconds / small.seconds:.1f}x",
            f"{large.megabytes:,.0f} MB",
        ]


if __name__ == "__main__":
    print_table(["Run", "A tenth of it", "All", "Growth", "Memory"], rows())
