"""Seeded k-means for embeddings."""

import math
from functools import partial

import numpy as np

from evalkit.runs.blocks import Matrix

MOST = 32
ROWS = 4000  # that the centres are fitted on
ROUNDS = 10


def cluster(embeddings: Matrix) -> np.ndarray:
    """Each row's cluster as a float, from 1; NaN for a row that is not finite."""
    rng = np.random.default_rng(0)
    points = embeddings.take(rng.choice(len(embeddings), min(len(embeddings), ROWS), replace=False))
    points = points[np.isfinite(points).all(axis=1)].astype(np.float32)
    if not len(points):
        return np.full(len(embeddings), np.nan)
    origin = points.mean(axis=0)  # far from it, single precision would lose the distances
    points -= origin
    centres = _seeds(points, min(max(math.isqrt(len(embeddings)) // 3, 2), MOST), rng)
    for _ in range(ROUNDS):
        members = (_nearest(points, centres) == np.arange(len(centres))[:, None]).astype(np.float32)
        members = members[members.any(axis=1)]
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return np.concatenate(embeddings.sum(partial(_assign, origin, centres), description="Clustering"))


def _seeds(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++ (Arthur and Vassilvitskii 2007): each seed is likely to lie far from those before."""
    squares = np.einsum("ij,ij->i", points, points)
    chosen, distance = [0], np.full(len(points), np.inf)
    for _ in range(k - 1):
        latest = squares - 2 * (points @ points[chosen[-1]]) + squares[chosen[-1]]
        distance = np.minimum(distance, latest.clip(0))
        if not distance.any():
            break
        chosen.append(rng.choice(len(points), p=distance / distance.sum()))
    return points[chosen]


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (points @ centres.T - np.einsum("ij,ij->i", centres, centres) / 2).argmax(axis=1)


def _assign(origin: np.ndarray, centres: np.ndarray, block: np.ndarray) -> list[np.ndarray]:
    finite = np.isfinite(block).all(axis=1)
    clusters = np.full(len(block), np.nan, np.float32)
    clusters[finite] = _nearest(block[finite].astype(np.float32) - origin, centres) + 1
    return [clusters]
