"""The baseline: a support vector machine with a radial kernel, from scikit-learn."""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from .data import Data
from .loop import accuracy, batches

MOST_ROWS = 10_000  # the kernel grows with the square of the training rows
PENALTIES = (1, 10, 100)


class SvmBaseline:
    """Fits one machine for each penalty C, and keeps the best on validation."""

    def __init__(self, data: Data) -> None:
        self._white, self._classes = data.preprocessing.white, len(data.classes)
        self._rows = self._inputs(data.train.images)
        self._gamma = 1 / (self._rows.shape[1] * float(self._rows.var()))  # scikit-learn's "scale"
        # One matrix product gives the kernel many times faster than libsvm's pair by pair.
        kernel = self._kernel(data.train.images).astype(np.float64)
        machines = [SVC(C=c, kernel="precomputed").fit(kernel, data.train.target) for c in PENALTIES]
        kernels = (self._kernel(batch.images) for batch in batches(data.val, "Validating"))
        scores = np.concatenate(
            [[self._scores(one, kernel) for one in machines] for kernel in kernels], axis=1
        )
        self._machine = machines[int(np.argmax([accuracy(each, data.val.target) for each in scores]))]
        self.settings = {
            "C": self._machine.C,
            "gamma": round(self._gamma, 5),
            "training_rows": len(data.train),
        }

    def predict(self, images: np.ndarray) -> tuple[np.ndarray, None]:
        """Scores (N, K) that rank the classes but are no probabilities, and no embeddings."""
        return self._scores(self._machine, self._kernel(images)), None

    def _inputs(self, images: np.ndarray) -> np.ndarray:
        return images.reshape(len(images), -1) / np.float32(self._white)

    def _kernel(self, images: np.ndarray) -> np.ndarray:
        return rbf_kernel(self._inputs(images), self._rows, gamma=self._gamma)

    def _scores(self, machine: SVC, kernel: np.ndarray) -> np.ndarray:
        # A small subset may lack a class, which then ranks below the others: their votes exceed -1/3.
        scores = np.full((len(kernel), self._classes), -1, np.float32)
        scores[:, machine.classes_] = machine.decision_function(kernel)
        return scores
