"""Start-up, beside `import numpy`."""

import sys

from common import EVALKIT, cost, print_table

if __name__ == "__main__":
    numpy = cost([sys.executable, "-c", "import numpy"], 15).seconds
    commands = [
        (
            "`from evalkit import MetricLogger`",
            [sys.executable, "-c", "from evalkit import MetricLogger"],
            1.5,
        ),
        ("`evalkit --help`", [*EVALKIT, "--help"], 3),
    ]
    timed = ((name, cost(command, 15).seconds, most) for name, command, most in commands)
    print_table(
        ["Start-up", "Time", f"Against `import numpy` ({numpy:.3f} s)", "Target"],
        (
            [name, f"{seconds:.3f} s", f"{seconds / numpy:.2f}x", f"within {most}x"]
            for name, seconds, most in timed
        ),
    )
