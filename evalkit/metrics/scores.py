"""What a block of scores says about each of its rows."""

from dataclasses import dataclass

import numpy as np

SMALLEST = 1e-15  # log loss treats any smaller probability as this one, whatever the input's precision
SLACK = 1e-3  # how far outside 0..1 rounding may push a probability
SUM_SLACK = 0.01  # and how far from 1 the sum of a row
USUAL_TEMPERATURES = (0.5, 10.0)  # that trained networks need to be calibrated


def kind_of(block: np.ndarray) -> str:
    """`probs`, `ranking` or `logits`, going by these rows alone. See `widest` for a whole run."""
    if block.min() < -SLACK or block.max() > 1 + SLACK:
        return "logits"
    sums = np.einsum("ij->i", floats(block))
    return "ranking" if np.abs(sums - 1).max() > SUM_SLACK + 1e-6 else "probs"


def widest(kinds: list[str]) -> str:
    """The kind of a run whose blocks looked like `kinds`."""
    return max(kinds, key=["probs", "ranking", "logits"].index)


def behave_as_logits(lead: np.ndarray, rank: np.ndarray) -> bool:
    """Whether a softmax of some scores is on the right scale, unlike one of margins, similarities or percentages.

    Between a row's two best classes, logits give the first a chance of sigmoid(`lead` / T). The answer is no
    when Rao's score test clearly puts T outside `USUAL_TEMPERATURES`. `rank` is the true class's, from 0.
    """
    step = max(len(lead) // 100_000, 1)
    lead, rank = lead[::step], rank[::step]
    contested = (rank < 2) & np.isfinite(lead)
    lead, won = lead[contested].astype(float), rank[contested] == 0

    def surplus(temperature: float) -> float:
        """How many standard errors more often the best class wins than this temperature says."""
        chance = 1 / (1 + np.exp(-lead / temperature))
        return float(lead @ (won - chance) / np.sqrt(lead**2 @ (chance * (1 - chance)) + 1e-12))

    coldest, hottest = USUAL_TEMPERATURES
    is_informative = surplus(np.inf) > 3  # a model that guesses fits no scale
    return not (surplus(coldest) > 3 or (is_informative and surplus(hottest) < -3))


def probabilities(block: np.ndarray, kind: str) -> np.ndarray:
    """(N, K) probabilities in at least single precision. Scores that are not logits stay as they are."""
    block = floats(block)
    if kind != "logits":
        return block
    odds = block - block.max(axis=1, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def label_probabilities(block: np.ndarray, kind: str) -> np.ndarray:
    """As `probabilities`, for labels that are each scored alone. A missing score becomes the lowest."""
    block = np.nan_to_num(floats(block), nan=-np.inf, neginf=-np.inf)
    return np.exp(-np.logaddexp(0, -block)) if kind == "logits" else block


def logits(block: np.ndarray, kind: str) -> np.ndarray:
    """(N, K) logits in at least single precision; -inf for a probability of 0."""
    if kind == "logits":
        return floats(block)
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(floats(block), 0))


def floats(block: np.ndarray) -> np.ndarray:
    """The values in at least single precision, copied only if they must be."""
    return block.astype(np.result_type(block.dtype, np.float32), copy=False)


def _without(block: np.ndarray, top: np.ndarray) -> np.ndarray:
    """A copy with each row's winner at -inf. Short rows reduce far faster when stored by column."""
    rest = np.array(block, order="F" if block.shape[1] <= 32 else "C")
    rest[np.arange(len(block)), top] = -np.inf
    return rest


class Softmax:
    """A block of logits with each row's winner set apart, so that nothing saturates."""

    def __init__(self, block: np.ndarray, top: np.ndarray) -> None:
        self.block, self.top, self.rows = block, top, np.arange(len(block))
        self.best = block[self.rows, top]
        self.others = _without(block, top)
        self.second = self.others.max(axis=1)
        self.others -= np.where(np.isfinite(self.second), self.second, 0)[:, None]
        np.exp(self.others, out=self.others)  # relative to the runner-up; 0 for the winner
        self.total = self.others.sum(axis=1)
        self.scale = np.exp(self.second - self.best)

    def log_probability(self, columns: np.ndarray) -> np.ndarray:
        return self.block[self.rows, columns] - self.best - np.log1p(self.total * self.scale)

    def log_odds(self, columns: np.ndarray | None = None) -> np.ndarray:
        """z[k] - logsumexp(the others), for every class or for one a row. Both round alike, so ties hold."""
        if columns is None:
            odds = self._losers(self.block, self.others)
            odds[self.rows, self.top] = self._winners()
            return odds
        chosen = self.rows, columns
        odds = self._losers(self.block[chosen][:, None], self.others[chosen][:, None])[:, 0]
        return np.where(columns == self.top, self._winners(), odds)

    def rank_keys(self) -> np.ndarray:
        """(N, K) keys in the order of `log_odds`, at a fraction of its cost.

        Up to a probability of a half they are its logarithm. Only winners lie above, where that would saturate.
        """
        keys = self.block - self.best[:, None]
        keys -= np.log1p(self.total * self.scale)[:, None]
        odds = self._winners()
        sure = np.flatnonzero(odds > 0)
        keys[sure, self.top[sure]] = odds[sure] - np.log(2, dtype=odds.dtype)
        return keys

    def _winners(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return self.best - self.second - np.log(self.total)

    def _losers(self, block: np.ndarray, others: np.ndarray) -> np.ndarray:
        rivals = self.total[:, None] - others
        rivals *= self.scale[:, None]
        rivals += 1
        np.log(rivals, out=rivals)
        odds = block - self.best[:, None]
        odds -= rivals
        return odds


@dataclass(frozen=True)
class Keys:
    """How scores become the numbers that each class is ranked by."""

    kind: str
    mirror: int | None = None  # two classes that share one score: the column that holds it

    def of(self, block: np.ndarray) -> np.ndarray:
        block = floats(block)
        if self.kind == "logits":
            return Softmax(block, block.argmax(axis=1)).log_odds()
        if self.mirror is None:
            return block
        # 1 - p rounds small probabilities together; -p keeps them apart.
        return block[:, [self.mirror]] * np.where(np.arange(2) == self.mirror, 1, -1).astype(block.dtype)

    def own(self, block: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Each row's key for its true class."""
        if self.kind == "logits":
            return Softmax(floats(block), block.argmax(axis=1)).log_odds(target)
        return self.of(block)[np.arange(len(block)), target]


def score_rows(
    block: np.ndarray,
    top: np.ndarray,
    target: np.ndarray,
    predicted: np.ndarray,
    keys: Keys,
    softmax: Softmax | None = None,
) -> dict[str, np.ndarray]:
    """Reduce (N, K) scores, whose argmax is `top`, to (N,) columns.

    `rank` is the true class's, from 0 and capped at 255, and `_key` is what that class is ranked by. `lead` is
    the best score's over the second, and `margin` the same as a probability where there is one. Only
    probabilities and logits give `confidence`, `log_loss` and `brier`. Pass the logits' `softmax` if it is at hand.
    """
    given, block, rows = block.dtype, floats(block), np.arange(len(block))
    if keys.kind == "logits":
        softmax = softmax or Softmax(block, top)
        key = softmax.log_odds(target)
        best = np.exp(softmax.log_probability(top))
        margin = best * (1 - softmax.scale)
        lead = softmax.best - softmax.second
        confidence = np.exp(softmax.log_probability(predicted))
        log_true = softmax.log_probability(target)
        true = np.exp(log_true)
        squares = best**2 * (1 + softmax.scale**2 * np.einsum("ij,ij->i", softmax.others, softmax.others))
    else:
        key = keys.own(block, target)
        margin = lead = block[rows, top] - _without(block, top).max(axis=1)
        confidence = block[rows, predicted].clip(0, 1).astype(given if given.kind == "f" else block.dtype)
        true = block[rows, target]
        log_true = np.log(true.clip(SMALLEST, 1))
        squares = np.einsum("ij,ij->i", block, block)
    columns = {"top": top.astype(np.int32), "rank": _ranks(block, top, target), "_key": key}
    columns |= {"margin": margin.astype(np.float32), "lead": lead.astype(np.float32)}
    if keys.kind == "ranking":
        return columns
    # With two classes the usual Brier score counts the positive one alone.
    brier = np.maximum(squares - 2 * true + 1, 0) / (2 if block.shape[1] == 2 else 1)
    log_loss = 0 - np.maximum(log_true, float(np.log(SMALLEST)))  # subtracted from 0, so never -0.0
    return columns | {"confidence": confidence, "log_loss": log_loss, "brier": brier}


def _ranks(block: np.ndarray, top: np.ndarray, target: np.ndarray) -> np.ndarray:
    ranks = np.zeros(len(block), np.uint8)
    missed = np.flatnonzero(top != target)
    scores, target = block[missed], target[missed, None]
    own = np.take_along_axis(scores, target, axis=1)
    ahead = (scores > own) | ((scores == own) & (np.arange(block.shape[1]) < target))
    ranks[missed] = np.minimum(np.count_nonzero(ahead, axis=1), 255)
    return ranks
