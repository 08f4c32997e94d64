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


def deepchecks(target: np.ndarray, probs: np.ndarray, out: str) -> None:
    """Its model evaluation suite, which needs at least one feature."""
    import pandas as pd
    from deepchecks.tabular import Dataset
    from deepchecks.tabular.suites import model_evaluation

    frame = pd.DataFrame({"position": np.arange(len(target)), "target": target})
    data = Dataset(frame, label="target", cat_features=[], label_type="multiclass")
    result = model_evaluation().run(
        data,
        y_pred_train=probs.argmax(axis=1),
        y_proba_train=probs,
        model_classes=list(range(probs.shape[1])),
    )
    result.save_as_html(f"{out}/deepchecks.html", as_widget=False)


def fiftyone(target: np.ndarray, probs: np.ndarray, out: str) -> None:
    """It has no report file, so: load the rows, evaluate them, and save the confusion matrix."""
    import fiftyone as fo

    data = fo.Dataset()
    data.add_samples(
        fo.Sample(
            f"{row}.png",
            truth=fo.Classification(label=str(true)),
            predicted=fo.Classification(label=str(scores.argmax()), confidence=float(scores.max())),
        )
        for row, (true, scores) in enumerate(zip(target, probs, strict=True))
    )
    results = data.evaluate_classifications("predicted", gt_field="truth", eval_key="evaluation")
    results.print_report()
    results.plot_confusion_matrix().save(f"{out}/fiftyone.html")
    data.delete()


PEERS = {peer.__name__: peer for peer in (evidently, pycm, deepchecks, fiftyone)}

if __name__ == "__main__":
    peer, file, folder = sys.argv[1:]
    saved = np.load(file)
    PEERS[peer](saved["target"], saved["probs"], folder)
