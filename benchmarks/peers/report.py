"""A peer's HTML report on an NPZ of `target` and `probs`. Usage: report.py PEER FILE OUT"""

import sys

import numpy as np


def evidently(target: np.ndarray, probs: np.ndarray, out: str) -> None:
    import pandas as pd
    from evidently import DataDefinition, Dataset, MulticlassClassification, Report
    from evidently.presets import ClassificationPreset

    names = [str(k) for k in range(probs.shape[1])]
    frame = pd.DataFrame(probs, columns=names).assign(target=target.astype(str))
    roles = MulticlassClassification(target="target", prediction_labels=None, prediction_probas=names)
    data = Dataset.from_pandas(frame, data_definition=DataDefinition(classification=[roles]))
    Report([ClassificationPreset()]).run(data).save_html(f"{out}/evidently.html")


def pycm(target: np.ndarray, probs: np.ndarray, out: str) -> None:
    from pycm import ConfusionMatrix

    ConfusionMatrix(target, probs.argmax(axis=1)).save_html(f"{out}/pycm")


if __name__ == "__main__":
    peer, file, folder = sys.argv[1:]
    saved = np.load(file)
    {"evidently": evidently, "pycm": pycm}[peer](saved["target"], saved["probs"], folder)
