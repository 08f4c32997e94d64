"""A model of wrong labels, fitted by expectation-maximisation.

The true class follows the classifier's scores after a temperature and a bias a class. The given label is
the true class, or a flip of it; flips have a rate for each class, and a favourite destination if the data
show one. Disagreements that fade as confidence grows are the classifier's; those that persist are flips.
"""

import math

import numpy as np

from evalkit.analysis.ranks import ranks
from evalkit.analysis.suspects.candidates import Candidates

ROUNDS = 8
ANCHORS = 0.05  # of each class's predictions, the most confident, are taken to be right (Liu and Tao 2016)
LEAST_RATE = 0.003  # no real data set is spotless
CLASS_PRIOR = 10  # flips that a class must show before its own rate counts as much as the overall one
BIAS_PRIOR = 4  # the precision of the biases' prior
SPREADS = (0.03, 0.1, 0.3, 1, 3, 10, 100)  # imaginary flips a destination; the last means "evenly"
HIDDEN = 0.04  # the most that is allowed for flips among ambiguous examples, which the fit cannot see
SKILL = 0.1  # of the way from guessing to full agreement, that confident rows must reach
HUMAN = 0.15  # flips look like people's when this share more than by chance go to the runner-up


class Noise:
    """Fitted on `sample`; `chance` then scores any rows."""

    def __init__(self, sample: Candidates, k: int) -> None:
        self.sample, self.k = sample, k
        self.pairs, inverse = np.unique(self._keys(sample), return_inverse=True)
        self.pair = inverse.reshape(len(sample.classes) - 1, -1)
        self.classes = sample.classes.astype(np.intp)
        self.sharpness, self.bias, self.rate, self.spread = 2.0, np.zeros(k, np.float32), 0.1, float(k)
        place = _places(sample, k)
        # Confident rows tell flips from the classifier's mistakes, so they count most towards the rates.
        weight = (1 - place) ** 4
        self.weight = (weight * weight.sum() / (weight @ weight)).astype(np.float32)
        agreement = np.average(sample.top == sample.classes[0], weights=weight)
        # A classifier that guesses would otherwise be read as a perfect one facing random labels.
        self.informed = bool(agreement > 1 / k + SKILL * (1 - 1 / k))
        self._fit(place < ANCHORS)
        self.hidden = 0.0
        if k > 2:
            self.hidden = self._hidden(sample.take(np.flatnonzero(sample.top != sample.classes[0])))

    def chance(self, rows: Candidates) -> np.ndarray:
        """The probability that each given label is not the true class, where the classifier disagrees."""
        keys = self._keys(rows)
        pair = np.searchsorted(self.pairs, keys).clip(max=len(self.pairs) - 1)
        counts = np.where(self.pairs[pair] == keys, self.counts[pair], 0)
        place = np.searchsorted(self.sample.rows, rows.rows).clip(max=len(self.sample.rows) - 1)
        own = self.own[:, place] * (self.sample.rows[place] == rows.rows)
        likelihood = self._likelihood(rows.classes, counts, own)
        likelihood[1] += self.hidden
        joint = self._belief(*self._logits(rows)).astype(float) * likelihood
        return joint[1:].sum(axis=0) / joint.sum(axis=0)

    def _fit(self, anchored: np.ndarray) -> None:
        likelihood = np.full((len(self.classes) + 1, 1), self.rate / (self.k - 1), np.float32)
        likelihood[0] = 1 - self.rate
        for step in range(ROUNDS):
            logits, offsets = self._logits(self.sample)
            # Without anchors, a classifier that has learnt the flips would explain them all by itself.
            offsets -= np.float32(30) * (anchored & (logits < 0))
            belief = self._belief(logits, offsets)
            posterior = belief * likelihood
            posterior /= posterior.sum(axis=0)
            self._calibrate(logits, belief, posterior)
            self._count(posterior * self.weight)
            counts = self.counts[self.pair]
            if step % 4 == 0:
                self.spread = self._best_spread(counts)
            likelihood = self._likelihood(self.classes, counts, self.own)

    def _hidden(self, disputed: Candidates) -> float:
        """What to add to the chance of a flip from the predicted class to any one label.

        People err where the classifier hesitates too, and the fit takes that for the classifier's own error.
        The sign of it is that the flips that were found favour the runner-up. The allowance is shared among
        the classes and the disagreements, so that a weak classifier does not multiply it.
        """
        chance, by_luck = self.chance(disputed), 1 / (self.k - 1)
        second = disputed.logits[0] > disputed.logits[2]
        favour = float(chance @ (second - by_luck) / (chance.sum() + 1)) / (1 - by_luck)
        allowance = min(3 * self.rate, HIDDEN) * min(max(favour / HUMAN, 0), 1)
        return allowance / max(self.k * len(chance) / len(self.sample.rows), 1)

    def _keys(self, rows: Candidates) -> np.ndarray:
        return rows.classes[1:].astype(np.int64) * self.k + rows.classes[0]

    def _logits(self, rows: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """Logits with a last slot for all other classes, and what is added to them after the temperature."""
        logit, count = rows.others_at(self.sharpness)
        return np.vstack([rows.logits, logit]), np.vstack([self.bias.take(rows.classes), count])

    def _belief(self, logits: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """P(true class), from the scores alone."""
        odds = np.exp(np.maximum(np.float32(self.sharpness) * logits + offsets, -50))
        return odds / odds.sum(axis=0)

    def _calibrate(self, logits: np.ndarray, belief: np.ndarray, posterior: np.ndarray) -> None:
        """A damped Newton step for the log of the sharpness, and one for the biases."""
        (mean, variance), (mean_after, variance_after) = _moments(logits, belief), _moments(logits, posterior)
        slope = (mean_after - mean) * self.sharpness - 2 * math.log(self.sharpness)
        curvature = max(variance - variance_after, variance / 5) * self.sharpness**2 + 2
        self.sharpness *= math.exp(min(max(slope / curvature, -0.4), 0.4))
        slopes = self._by_class(posterior - belief) - BIAS_PRIOR * self.bias
        self.bias += 0.7 * slopes / (self._by_class(belief * (1 - belief)) + BIAS_PRIOR)
        self.bias -= self.bias.mean()

    def _count(self, posterior: np.ndarray) -> None:
        """Expected flips: in all, out of each class, and from each class to each other."""
        self.own = posterior[1:-1]
        self.counts = np.bincount(self.pair.ravel(), self.own.ravel()).astype(np.float32)
        self.flips = np.bincount(self.pairs // self.k, self.counts, self.k).astype(np.float32)
        sizes = self.flips + np.bincount(self.classes[0], posterior[0], self.k)
        self.rate = max(float(posterior[1:].sum() + 1) / float(self.weight.sum() + 10), LEAST_RATE)
        rates = (self.flips + CLASS_PRIOR) / (sizes + CLASS_PRIOR / self.rate)
        self.rates = rates.clip(LEAST_RATE).astype(np.float32)

    def _by_class(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.classes.ravel(), values[:-1].ravel(), self.k)

    def _shares(self, flips: np.ndarray, counts: np.ndarray, own: np.ndarray, spread: float) -> np.ndarray:
        """Of a class's flips, the share that goes to the given label. No row is evidence for itself."""
        return (np.maximum(counts - own, 0) + spread / (self.k - 1)) / (flips - own + spread)

    def _best_spread(self, counts: np.ndarray) -> float:
        """The smoothing of destinations that best predicts each flip from the others."""
        likely = self.own > 1e-3
        flips, counts, own = self.flips[self.classes[1:][likely]], counts[likely], self.own[likely]
        spreads = [spread * self.k for spread in reversed(SPREADS)]
        return max(spreads, key=lambda spread: own @ np.log(self._shares(flips, counts, own, spread)))

    def _likelihood(self, classes: np.ndarray, counts: np.ndarray, own: np.ndarray) -> np.ndarray:
        """P(given label), were each slot the true class."""
        rivals = self.rates[classes[1:]] * self._shares(self.flips[classes[1:]], counts, own, self.spread)
        others = np.full(classes.shape[1], self.rate / (self.k - 1), np.float32)
        return np.vstack([1 - self.rates[classes[0]], rivals, others])


def _places(rows: Candidates, k: int) -> np.ndarray:
    """Each row's place among those with its prediction: near 0 for the widest lead over the runner-up."""
    runner_up = np.sort(rows.logits[:3], axis=0)[-2]
    sizes = np.bincount(rows.top, minlength=k)
    overall = ranks(rows.top * 1000.0 + runner_up) * len(runner_up)
    return (overall - (sizes.cumsum() - sizes)[rows.top]) / sizes[rows.top]


def _moments(logits: np.ndarray, probabilities: np.ndarray) -> tuple[float, float]:
    """The mean and variance of each row's logit, summed over the rows."""
    weighted = probabilities * logits
    means = weighted.sum(axis=0)
    return float(means.sum()), float((weighted * logits).sum() - means @ means)
