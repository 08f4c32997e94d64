"""A model of wrong labels, fitted by expectation-maximisation.

The true class follows the classifier's scores, after a temperature and a bias for each class. The given label
is the true class or a flip of it. Flips have a rate for each class, and favourite destinations if the data
show any. Disagreements that fade as confidence grows are the classifier's mistakes; those that stay are flips.

Arrays are (slots, rows), as in `Candidates`, with one more slot at the end for all the other classes.
"""

import math

import numpy as np

from evalkit.analysis.suspects.candidates import Candidates, rank_by_confidence

ITERATIONS = 8
ANCHOR_SHARE = 0.05  # this much of each class's predictions, the most confident, is taken to be right
MIN_RATE = 0.003  # no real data set is free of wrong labels
RATE_PRIOR = 10  # flips that a class must show before its own rate counts as much as the overall one
BIAS_PRIOR = 4  # the precision of the normal prior on the biases
SMOOTHINGS = (100, 10, 3, 1, 0.3, 0.1, 0.03)  # pseudo-counts for each destination; 100 means no favourites
MIN_SKILL = 0.1  # confident rows must get this far from guessing towards full agreement
MAX_AMBIGUOUS_RATE = 0.04  # the most that is allowed for flips on ambiguous examples
HUMAN_EXCESS = 0.15  # flips look like people's when this share more than chance go to the runner-up


class NoiseModel:
    """Fitted to `sample` on construction. `probability_wrong` then scores any rows."""

    def __init__(self, sample: Candidates, n_classes: int) -> None:
        self.sample = sample
        self.n_classes = n_classes
        self.ranking = rank_by_confidence(sample)
        self.classes = sample.classes.astype(np.intp)
        # Only the (true, given) pairs that occur are counted: a full table would grow with classes squared.
        self.pair_keys, pair_index = np.unique(self._pair_keys(sample), return_inverse=True)
        self.pair_index = pair_index.reshape(len(sample.classes) - 1, -1)

        # Confident rows tell flips from the classifier's mistakes, so they count most towards the rates.
        # The weights are scaled to add up to their effective sample size.
        weights = (1 - self.ranking.quantile) ** 4
        self.weights = (weights * weights.sum() / (weights @ weights)).astype(np.float32)
        # A classifier that guesses would otherwise be read as a perfect one facing random labels.
        agreement = np.average(~sample.disagrees, weights=weights)
        guessing = 1 / n_classes
        self.beats_guessing = bool(agreement > guessing + MIN_SKILL * (1 - guessing))

        self.inverse_temperature = 2.0
        self.bias = np.zeros(n_classes, np.float32)
        self.rate = 0.1  # the share of all labels that are flipped
        self.smoothing = float(n_classes)
        self.ambiguous_rate = 0.0
        self._fit()
        if n_classes > 2:
            self.ambiguous_rate = self._estimate_ambiguous_rate()

    def probability_wrong(self, candidates: Candidates) -> np.ndarray:
        """The probability that each given label is not the true class, for rows where the model disagrees."""
        pair, pair_seen = _look_up(self.pair_keys, self._pair_keys(candidates))
        row, row_sampled = _look_up(self.sample.rows, candidates.rows)
        likelihood = self._likelihood(
            candidates.classes, self.pair_flips[pair] * pair_seen, self.row_flips[:, row] * row_sampled
        )
        likelihood[1] += self.ambiguous_rate
        joint = self._prior(*self._logits_and_offsets(candidates)).astype(float) * likelihood
        return joint[1:].sum(axis=0) / joint.sum(axis=0)

    def _fit(self) -> None:
        is_anchor = self.ranking.quantile < ANCHOR_SHARE
        likelihood = np.full((len(self.classes) + 1, 1), self.rate / (self.n_classes - 1), np.float32)
        likelihood[0] = 1 - self.rate
        for iteration in range(ITERATIONS):
            logits, offsets = self._logits_and_offsets(self.sample)
            # On anchor points (Liu and Tao 2016), rule out all but the predicted class. Without them,
            # a classifier that has learnt the flips would explain them all by itself.
            offsets -= np.float32(30) * (is_anchor & (logits < 0))
            prior = self._prior(logits, offsets)
            posterior = prior * likelihood
            posterior /= posterior.sum(axis=0)

            self._update_temperature(logits, prior, posterior)
            self._update_bias(prior, posterior)
            self._update_rates(posterior * self.weights)
            pair_flips = self.pair_flips[self.pair_index]
            if iteration % 4 == 0:  # it is slow, and settles early
                self.smoothing = self._best_smoothing(pair_flips)
            likelihood = self._likelihood(self.classes, pair_flips, self.row_flips)

    def _pair_keys(self, candidates: Candidates) -> np.ndarray:
        """One integer for each (rival, given) pair of classes."""
        return candidates.classes[1:].astype(np.int64) * self.n_classes + candidates.given

    def _logits_and_offsets(self, candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """Each slot's logit, and what is added to it after the temperature."""
        other_logit, other_log_count = candidates.other_classes(self.inverse_temperature)
        logits = np.vstack([candidates.logits, other_logit])
        offsets = np.vstack([self.bias.take(candidates.classes), other_log_count])
        return logits, offsets

    def _prior(self, logits: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The probability that each slot is the true class, from the scores alone."""
        odds = np.exp(np.maximum(np.float32(self.inverse_temperature) * logits + offsets, -50))
        return odds / odds.sum(axis=0)

    def _likelihood(self, classes: np.ndarray, pair_flips: np.ndarray, row_flips: np.ndarray) -> np.ndarray:
        """The probability of the given label, if each slot were the true class."""
        given, rivals = classes[0], classes[1:]
        shares = self._destination_shares(self.class_flips[rivals], pair_flips, row_flips, self.smoothing)
        from_others = np.full(len(given), self.rate / (self.n_classes - 1), np.float32)
        return np.vstack([1 - self.class_rates[given], self.class_rates[rivals] * shares, from_others])

    def _destination_shares(
        self, class_flips: np.ndarray, pair_flips: np.ndarray, row_flips: np.ndarray, smoothing: float
    ) -> np.ndarray:
        """The share of a class's flips that goes to the given label, leaving out the row's own flip."""
        to_label = np.maximum(pair_flips - row_flips, 0) + smoothing / (self.n_classes - 1)
        return to_label / (class_flips - row_flips + smoothing)

    def _update_temperature(self, logits: np.ndarray, prior: np.ndarray, posterior: np.ndarray) -> None:
        """A bounded Newton step in the log of the inverse temperature, which has a normal prior around 0."""
        prior_mean, prior_variance = _summed_moments(logits, prior)
        posterior_mean, posterior_variance = _summed_moments(logits, posterior)
        scale = self.inverse_temperature
        slope = (posterior_mean - prior_mean) * scale - 2 * math.log(scale)
        curvature = max(prior_variance - posterior_variance, prior_variance / 5) * scale**2 + 2
        self.inverse_temperature *= math.exp(min(max(slope / curvature, -0.4), 0.4))

    def _update_bias(self, prior: np.ndarray, posterior: np.ndarray) -> None:
        """A damped Newton step for each class."""
        slope = self._sum_by_class(posterior - prior) - BIAS_PRIOR * self.bias
        curvature = self._sum_by_class(prior * (1 - prior)) + BIAS_PRIOR
        self.bias += 0.7 * slope / curvature
        self.bias -= self.bias.mean()

    def _sum_by_class(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.classes.ravel(), values[:-1].ravel(), self.n_classes)

    def _update_rates(self, posterior: np.ndarray) -> None:
        """Count the expected flips in each row, between each pair of classes, and out of each class."""
        self.row_flips = posterior[1:-1]
        self.pair_flips = np.bincount(self.pair_index.ravel(), self.row_flips.ravel()).astype(np.float32)
        true_classes = self.pair_keys // self.n_classes
        self.class_flips = np.bincount(true_classes, self.pair_flips, self.n_classes).astype(np.float32)

        self.rate = max(float(posterior[1:].sum() + 1) / float(self.weights.sum() + 10), MIN_RATE)
        class_sizes = self.class_flips + np.bincount(self.classes[0], posterior[0], self.n_classes)
        class_rates = (self.class_flips + RATE_PRIOR) / (class_sizes + RATE_PRIOR / self.rate)
        self.class_rates = class_rates.clip(MIN_RATE).astype(np.float32)

    def _best_smoothing(self, pair_flips: np.ndarray) -> float:
        """The smoothing of destinations that best predicts each flip from the others."""
        possible = self.row_flips > 1e-3
        class_flips = self.class_flips[self.classes[1:][possible]]
        pair_flips, row_flips = pair_flips[possible], self.row_flips[possible]

        def log_likelihood(smoothing: float) -> float:
            return row_flips @ np.log(self._destination_shares(class_flips, pair_flips, row_flips, smoothing))

        return max((smoothing * self.n_classes for smoothing in SMOOTHINGS), key=log_likelihood)

    def _estimate_ambiguous_rate(self) -> float:
        """What to add to the probability of a flip from the predicted class to any one label.

        People err where the classifier hesitates too, and the fit takes that for the classifier's own error.
        The sign of it is that the flips that were found favour the runner-up. The allowance is shared among
        the classes and the disagreements, so that a weak classifier does not multiply it.
        """
        disputed = self.sample.take(np.flatnonzero(self.sample.disagrees))
        wrong = self.probability_wrong(disputed)
        is_runner_up = disputed.logits[0] > disputed.logits[2]
        by_chance = 1 / (self.n_classes - 1)
        excess = float(wrong @ (is_runner_up - by_chance) / (wrong.sum() + 1)) / (1 - by_chance)
        human_likeness = min(max(excess / HUMAN_EXCESS, 0), 1)
        allowance = min(3 * self.rate, MAX_AMBIGUOUS_RATE) * human_likeness
        return allowance / max(self.n_classes * len(wrong) / len(self.sample.rows), 1)


def _look_up(ordered: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A valid position in `ordered` for each value, and whether the value is really there."""
    positions = np.searchsorted(ordered, values).clip(max=len(ordered) - 1)
    return positions, ordered[positions] == values


def _summed_moments(logits: np.ndarray, probabilities: np.ndarray) -> tuple[float, float]:
    """The mean and variance of each row's logit, summed over the rows."""
    weighted = probabilities * logits
    means = weighted.sum(axis=0)
    return float(means.sum()), float((weighted * logits).sum() - means @ means)
