"""Decide in which classes wrong labels cannot be told from the model's mistakes, and limit their suspects.

The noise model reads every confident disagreement as a wrong label. That is sound only if the model's own
mistakes have died out among its confident predictions, and this can be tested: wrong labels lower agreement
by the same factor at every confidence, so agreement is level where they are the only cause. The test uses
ranks and a ratio, so neither the model's calibration nor the amount of noise changes what it measures.
"""

from dataclasses import dataclass

import numpy as np

from evalkit.analysis.suspects.candidates import Candidates, ConfidenceRanking

# The two bands of a class's predictions that are compared end at these shares of the class's size.
TOP_BAND = 1 / 5
LOWER_BAND = 2 / 3
LEVEL = 0.85  # agreement is level if the lower band has at least this fraction of the top band's
Z = 1.645  # standard errors, for a one-sided test at 5%
PRIOR_ROWS = 10  # the weight, in rows, of all classes' top bands in the estimate for one class
ORDINARY_SHARE = 0.03  # of labels, that is taken to be wrong when the data cannot say
RARE = 0.5  # a class is rare below this fraction of the mean class size


@dataclass(frozen=True)
class ConfidenceBand:
    """Counts for each class, over the rows in one range of confidence."""

    predicted: np.ndarray  # rows predicted as the class
    agreed: np.ndarray  # those of them that have its label
    disputed: np.ndarray  # rows that have its label and are predicted as another class

    @classmethod
    def count(cls, sample: Candidates, mask: np.ndarray, n_classes: int) -> ConfidenceBand:
        predicted = np.bincount(sample.predicted[mask], minlength=n_classes)
        labelled = np.bincount(sample.given[mask], minlength=n_classes)
        disputed = np.bincount(sample.given[mask & sample.disagrees], minlength=n_classes)
        return cls(predicted, labelled - disputed, disputed)


def limits_by_class(
    sample: Candidates, ranking: ConfidenceRanking, flagged: Candidates, support: np.ndarray
) -> np.ndarray:
    """The most suspects that each class may have, given the rows that the noise model has `flagged`.

    `ranking` is that of `sample`, and `support` counts the labels of each class among all rows.
    An unclear class is taken to be as noisy as the clear ones, or as an ordinary data set if that is more.
    """
    suspects = np.bincount(flagged.given, minlength=len(support))
    corrected = np.where(np.isin(sample.rows, flagged.rows, kind="table"), sample.predicted, sample.given)
    sizes = np.bincount(corrected, minlength=len(support))
    top, lower = _bands(sample, ranking, sizes)
    overall_fall, class_falls = _falls_in_agreement(top, lower, sizes)
    # A list has the benefit of the doubt, unless it says that most labels are wrong.
    doubt = 0 if suspects.sum() > support.sum() / 2 else Z
    rare = _too_rare(suspects, support)
    clear = (class_falls <= Z) & ~rare
    clear |= _given_at_a_level_rate(top, lower)
    clear &= overall_fall <= doubt

    clear_share = suspects[clear].sum() / max(support[clear].sum(), 1)
    limits = np.round(max(clear_share, ORDINARY_SHARE) * support).astype(int)
    limits[rare & (limits == 0)] = 1  # a stray label is a class of one row, and worth a look
    return np.where(clear, support, limits)


def _bands(
    sample: Candidates, ranking: ConfidenceRanking, sizes: np.ndarray
) -> tuple[ConfidenceBand, ConfidenceBand]:
    """The top and lower bands. `sizes` counts each class's rows, with the flagged labels corrected."""
    top_end = np.ceil(TOP_BAND * sizes)[sample.predicted]
    lower_end = np.maximum(np.floor(LOWER_BAND * sizes)[sample.predicted], top_end)
    # Tied rows stay together. A tie that covers both bands shows nothing, and leaves the top band empty.
    in_top = (ranking.ahead < top_end) & (ranking.ahead + ranking.tied <= lower_end)
    in_lower = ~in_top & (ranking.ahead < lower_end)
    return ConfidenceBand.count(sample, in_top, len(sizes)), ConfidenceBand.count(
        sample, in_lower, len(sizes)
    )


def _falls_in_agreement(
    top: ConfidenceBand, lower: ConfidenceBand, sizes: np.ndarray
) -> tuple[float, np.ndarray]:
    """How far agreement falls below level, in standard errors: over all classes together, and in each."""
    # A class that is predicted too seldom to fill the bands has the empty places counted as disagreements.
    lower_rows = np.maximum(lower.predicted, np.floor(LOWER_BAND * sizes) - top.predicted)
    # With one imaginary row that agrees, an empty top band stands for labels that are all right.
    all_agreed, all_rows = top.agreed.sum() + 1, top.predicted.sum() + 1
    overall = _shortfall(lower.agreed.sum(), lower_rows.sum(), all_agreed, all_rows)
    smoothed_agreed = top.agreed + PRIOR_ROWS * all_agreed / all_rows
    return float(overall), _shortfall(lower.agreed, lower_rows, smoothed_agreed, top.predicted + PRIOR_ROWS)


def _too_rare(suspects: np.ndarray, support: np.ndarray) -> np.ndarray:
    """A mask of the rare classes, unless there are more suspects in all than an ordinary data set has.

    If a model overlooks a quarter of a 2% class, it looks just as if 0.5% of the other rows had been given
    that label. Agreement is level either way, and good models make that many confident mistakes.
    """
    is_ordinary = suspects.sum() < ORDINARY_SHARE * support.sum()
    return is_ordinary & (support < RARE * support[support > 0].mean())


def _given_at_a_level_rate(top: ConfidenceBand, lower: ConfidenceBand) -> np.ndarray:
    """A mask of the labels that other classes' rows have often, and as often in the top band as below it.

    That shows noise in the label, however little the model knows of the label's own class.
    """
    top_rows = top.predicted.sum() - top.predicted
    lower_rows = lower.predicted.sum() - lower.predicted
    ordinary = ORDINARY_SHARE * top_rows
    is_often = top.disputed > ordinary + Z * np.sqrt(ordinary)
    return is_often & (_shortfall(top.disputed, top_rows, lower.disputed, np.maximum(lower_rows, 1)) <= 0)


def _shortfall(
    hits: np.ndarray, rows: np.ndarray, reference_hits: np.ndarray, reference_rows: np.ndarray
) -> np.ndarray:
    """By how many standard errors there are fewer `hits` in `rows` than `LEVEL` of the reference rate gives."""
    reference_rate = reference_hits / reference_rows
    level_rate = LEVEL * reference_rate
    level_rate_variance = LEVEL**2 * reference_rate * (1 - reference_rate) / reference_rows
    variance = rows * level_rate * (1 - level_rate) + rows**2 * level_rate_variance
    return (level_rate * rows - hits) / np.sqrt(np.maximum(variance, 1e-9))  # a band may be empty
