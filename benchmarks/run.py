"""Run every benchmark, or those named, each as its own process. They print Markdown tables."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from common import QUIET

HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument(
        "--peers", default=sys.executable, help="a Python with peers/requirements.txt installed"
    )
    parser.add_argument(
        "--data", default=Path.home() / ".cache" / "evalkit", help="data sets and sample runs"
    )
    parser.add_argument("--published", default=HERE.parents[1] / "shared" / "data" / "published")
    given = parser.parse_args()
    benchmarks = {
        "reports": [given.peers, given.data],
        "pages": [given.published, given.data],
        "ranking": [],
        "startup": [],
        "logger": [],
        "writer": [],
        "inputs": [],
        "scale": [],
        "training": ["--data", given.data],
        "intervals": [],
        "scores": [],
        "groups": [],
        "levels": [],
        "paired": [],
        "multilabel": [],
        "task_intervals": [],
        "suspects": [given.published, given.data],
        "slices": [given.data],
        "causes": [given.data, given.published],
        "causes_speed": [given.data, given.published],
        "leaks": ["--data", given.data],
    }
    if unknown := set(given.names) - set(benchmarks):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(benchmarks)}")
    for name in given.names or benchmarks:
        print(f"\n## {name}\n", flush=True)
        subprocess.run(
            [sys.executable, HERE / f"{name}.py", *benchmarks[name]], env=os.environ | QUIET, check=True
        )


if __name__ == "__main__":
    main()
