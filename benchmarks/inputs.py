"""Each format, kind of input and command at two sizes, as whole processes. Usage: inputs.py [WORD]"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import EVALKIT, cost, predictions, print_table, scratch
from PIL import Image

type Make = Callable[[Path, int], list[object]]  # writes n rows into a folder, and gives evalkit's arguments


def frame(n: int, seed: int = 0) -> pd.DataFrame:
    probs, target = predictions(n, 10, seed)
    table = pd.DataFrame(probs, columns=[f"prob_class{k}" for k in range(10)])
    return table.assign(id=np.arange(n), target=np.char.add("class", target.astype(str)))


def saved(name: str, save: Callable[[pd.DataFrame, Path], object]) -> Make:
    def make(folder: Path, n: int) -> list[object]:
        save(frame(n), folder / name)
        return ["report", folder / name]

    return make


def arrays(folder: Path, n: int, embedding: int = 0) -> list[object]:
    probs, target = predictions(n, 10)
    extra = (
        {"embedding": np.random.default_rng(0).standard_normal((n, embedding), np.float32)}
        if embedding
        else {}
    )
    np.savez(folder / "run.npz", probs=probs, target=target, **extra)
    return ["report", folder / "run.npz"]


def pair(folder: Path, n: int, suffix: str) -> list[object]:
    probs, target = predictions(n, 10)
    paths = folder / f"predicted.{suffix}", folder / f"truth.{suffix}"
    for path, array in zip(paths, (probs if suffix == "npy" else probs.argmax(axis=1), target), strict=True):
        np.save(path, array) if suffix == "npy" else np.savetxt(path, array, fmt="%d")
    return ["report", paths[0], "--truth", paths[1]]


def wide(table: pd.DataFrame, path: Path) -> None:
    rng, n = np.random.default_rng(0), len(table)
    columns = {f"number{i}": rng.random(n) for i in range(100)}
    columns |= {f"kind{i}": rng.choice(list("abcdefgh"), n) for i in range(100)}
    pd.concat([table, pd.DataFrame(columns)], axis=1).to_parquet(path)


def regression(table: pd.DataFrame, path: Path) -> None:
    target, noise = np.random.default_rng(0).standard_normal((2, len(table)))
    pd.DataFrame({"target": target, "predicted": target + noise / 3, "site": table["target"]}).to_parquet(
        path
    )


def photographs(table: pd.DataFrame, path: Path) -> None:
    """500 x 375 JPEGs of about 50 kB. There are 500 distinct ones, each under many names."""
    rng = np.random.default_rng(0)
    for i in range(len(table)):
        file = path.parent / f"{i}.jpg"
        if i < 500:
            Image.fromarray(rng.integers(0, 255, (45, 60, 3), np.uint8)).resize((500, 375)).save(
                file, quality=80
            )
        else:
            file.hardlink_to(path.parent / f"{i % 500}.jpg")
    table.assign(path=[f"{i}.jpg" for i in range(len(table))]).to_csv(path, index=False)


def command(folder: Path, n: int, name: str) -> list[object]:
    base, new = folder / "base.parquet", folder / "new.parquet"
    frame(n).to_parquet(base)
    frame(n, 1).sample(frac=1, random_state=0).to_parquet(new, index=False)
    rest = {"compare": [base], "check": ["--min", "accuracy=0.5", "--against", new]}.get(name, [])
    return [name, new, *rest]


to_csv = partial(pd.DataFrame.to_csv, index=False)
WORKS: dict[str, tuple[Make, int]] = {
    "CSV": (saved("run.csv", to_csv), 1_000_000),
    "CSV, gzip": (
        saved("run.csv.gz", partial(to_csv, compression={"method": "gzip", "compresslevel": 1})),
        1_000_000,
    ),
    "Parquet": (saved("run.parquet", pd.DataFrame.to_parquet), 1_000_000),
    "JSON": (saved("run.json", partial(pd.DataFrame.to_json, orient="records")), 200_000),
    "JSON Lines": (
        saved("run.jsonl", partial(pd.DataFrame.to_json, orient="records", lines=True)),
        1_000_000,
    ),
    "xlsx": (saved("run.xlsx", partial(pd.DataFrame.to_excel, index=False)), 100_000),
    "NPZ": (arrays, 1_000_000),
    "NPY pair": (partial(pair, suffix="npy"), 1_000_000),
    "Bare labels": (partial(pair, suffix="txt"), 1_000_000),
    "JPEG photographs": (saved("run.csv", photographs), 50_000),
    "200 metadata columns": (saved("run.parquet", wide), 200_000),
    "512-d embeddings": (partial(arrays, embedding=512), 200_000),
    "Regression": (saved("run.parquet", regression), 1_000_000),
    **{f"`{name}`": (partial(command, name=name), 1_000_000) for name in ("compare", "check", "card")},
}


def rows(word: str) -> Iterator[list[str]]:
    for name, (make, most) in WORKS.items():
        if word.lower() in name.lower():
            costs = []
            for n in (most // 10, most):
                with scratch() as folder:
                    costs.append(cost([*EVALKIT, *make(Path(folder), n)], 2))
            small, large = costs
            times = (f"{seconds:.2f} s" for seconds in (small.seconds, large.seconds))
            yield [
                name,
                f"{most:,}",
                *times,
                f"{large.seconds / small.seconds:.1f}x",
                f"{large.megabytes:,.0f} MB",
            ]


if __name__ == "__main__":
    header = ["Input or command", "Rows", "A tenth of them", "All", "Growth", "Memory"]
    print_table(header, rows("".join(sys.argv[1:])))
