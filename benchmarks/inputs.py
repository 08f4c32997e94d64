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


def screening(folder: Path, n: int, flags: list[str]) -> list[object]:
    """Two classes, with patients, weights, folds and sites."""
    rng, patient = np.random.default_rng(0), np.arange(n) // 25
    is_sick = (rng.random(n) < 0.03)[patient]
    signal = 2 * is_sick + rng.standard_normal(n)[patient] + rng.standard_normal(n)
    table = pd.DataFrame({"label": is_sick * 1, "score": 1 / (1 + np.exp(3 - signal)), "patient_id": patient})
    table = table.assign(sample_weight=rng.uniform(0.5, 2, n), fold=patient % 5, site=patient % 23)
    table.to_parquet(folder / "run.parquet")
    return ["report", folder / "run.parquet", *flags]


def structured(folder: Path, n: int, is_ordinal: bool) -> list[object]:
    parents = folder / "parents.csv"
    parents.write_text("".join(f"class{k},parent{k // 3}\n" for k in range(10)))
    grades = ",".join(f"class{k}" for k in range(10))
    flags = ["--ordinal", "--classes", grades] if is_ordinal else ["--hierarchy", parents]
    return [*saved("run.parquet", pd.DataFrame.to_parquet)(folder, n), *flags]


def answers(table: pd.DataFrame, path: Path) -> None:
    """A language model's, of which a tenth name no class and are all different."""
    rng, n = np.random.default_rng(0), len(table)
    given = table.filter(like="prob_").idxmax(axis=1).str.removeprefix("prob_")
    given = given.where(rng.random(n) < 0.5, given.str.title() + ".")
    given = given.where(rng.random(n) < 0.9, "I cannot tell from case " + table["id"].astype(str))
    words = pd.DataFrame(rng.zipf(1.3, (n, 12)) % 20_000).astype(str).radd("w")
    prompt = words[0].str.cat(words.iloc[:, 1:], sep=" ")
    pd.DataFrame({"prompt": prompt, "label": table["target"], "response": given}).to_csv(path, index=False)


def tags(table: pd.DataFrame, path: Path) -> None:
    """Three of 300 a row, joined in one cell."""
    rng = np.random.default_rng(0)
    true = rng.integers(100, size=(len(table), 3)) + np.array([0, 100, 200])
    given = np.where(rng.random(true.shape) < 0.8, true, true + 1) % 300
    sides = {"labels": pd.DataFrame(true), "predictions": pd.DataFrame(given)}
    named = {side: numbers.astype(str).radd("tag") for side, numbers in sides.items()}
    joined = {side: names[0].str.cat(names[[1, 2]], sep=";") for side, names in named.items()}
    pd.DataFrame(joined).to_csv(path, index=False)


def many_runs(folder: Path, n: int, as_recipes: bool) -> list[object]:
    recipes = [folder / "base", folder / "new"]
    for seed in range(10):
        run = recipes[seed % 2] / f"seed{seed}"
        run.mkdir(parents=True)
        frame(n, seed).to_parquet(run / "predictions.parquet")
    return ["compare", *(recipes if as_recipes else sorted(folder.glob("*/seed*"))), "-o", folder / "out"]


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
    "Groups, weights and folds": (partial(screening, flags=[]), 1_000_000),
    "The same, `--by` and `--choose-threshold`": (
        partial(screening, flags=["--by", "site", "--choose-threshold", "f1"]),
        1_000_000,
    ),
    "The same, `--per-group`": (partial(screening, flags=["--per-group"]), 1_000_000),
    "Ordinal": (partial(structured, is_ordinal=True), 1_000_000),
    "Hierarchy": (partial(structured, is_ordinal=False), 1_000_000),
    "Free text with prompts, CSV": (saved("run.csv", answers), 1_000_000),
    "Multi-label tags, CSV": (saved("run.csv", tags), 1_000_000),
    "`compare`, ten runs": (partial(many_runs, as_recipes=False), 200_000),
    "`compare`, two recipes of five seeds": (partial(many_runs, as_recipes=True), 200_000),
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
