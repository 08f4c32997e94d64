"""The range that a chart should span, so that one wild value does not flatten the rest."""

import numpy as np

WILD = 5  # times the range of the usual values


def readable_range(values: np.ndarray, share: float) -> tuple[float, float]:
    """The lowest and highest of (N,) finite values, but for wild ones, which are at most `share` at either end.

    >>> readable_range(np.array([90.0, 0.9, 0.6, 0.5, 0.4]), 0.1)
    (0.4, 0.9)
    """
    least, most = float(values.min()), float(values.max())
    spared = max(int(share * len(values)), 1)
    if len(values) < 4 * spared:
        return least, most
    low, high = np.partition(values, [spared, -1 - spared])[[spared, -1 - spared]].tolist()
    reach = high - low
    if not reach or most - least <= WILD * reach:
        return least, most
    usual = values[(values >= low - reach) & (values <= high + reach)]
    return float(usual.min()), float(usual.max())
