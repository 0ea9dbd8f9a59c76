"""FUSE's reward for a subset of features: how well nearest neighbours in them rank a subsample's targets."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.search.subset_sample import Sample

CHANCE = 0.5
_EXCLUDED = np.uint32(0x7F800000)  # the bits of infinity


@njit(cache=True, error_model="numpy")
def subset_reward(sample: Sample, subset: IntArray, rng: np.random.Generator) -> float:
    """The AUC of k-NN votes on a fresh subsample, averaged over the columns of the targets.

    Each row's neighbours are sought among all other rows, so the estimate is leave-one-out.
    """
    if len(subset) == 0:
        return CHANCE
    rows = _draw_rows(sample, rng)
    neighbors = nearest_rows(sample, subset, rows, rng)
    truth, votes = np.empty(len(rows)), np.empty(len(rows))
    total, n_ranked = 0.0, 0
    for column in range(sample.targets.shape[1]):
        for i in range(len(rows)):
            truth[i], votes[i] = sample.targets[rows[i], column], 0.0
            for neighbor in neighbors[i]:
                votes[i] += sample.targets[neighbor, column] if neighbor >= 0 else 0.0
        auc = concordance(truth, votes)
        if not math.isnan(auc):
            total, n_ranked = total + auc, n_ranked + 1
    return total / n_ranked if n_ranked else CHANCE


@njit(cache=True, error_model="numpy")
def _draw_rows(sample: Sample, rng: np.random.Generator) -> IntArray:
    """An equal share of rows from each stratum, or all of a stratum that is smaller than its share."""
    n_strata = len(sample.bounds) - 1
    share = max(sample.subsample // n_strata, 1)
    rows = np.empty(min(sample.subsample, len(sample.groups)), np.int64)
    first, n_drawn = int(rng.random() * n_strata), 0
    for turn in range(min(n_strata, sample.subsample)):
        stratum = (first + turn) % n_strata
        size = sample.bounds[stratum + 1] - sample.bounds[stratum]
        start = int(rng.random() * size)
        for offset in range(min(share, size)):
            rows[n_drawn] = sample.by_stratum[sample.bounds[stratum] + (start + offset) % size]
            n_drawn += 1
    return rows[:n_drawn]


@njit(cache=True, error_model="numpy", fastmath={"reassoc", "nsz"})
def concordance(truth: FloatArray, scores: FloatArray) -> float:
    """The share of pairs that `scores` puts in the order of `truth`, ties counting half; NaN if none differ.

    A pair weighs as much as its truths differ. For labels 0 and 1 this is the Mann-Whitney AUC.
    """
    agreed = weight = 0.0
    for i in range(len(truth)):
        for j in range(len(truth)):
            gap = max(truth[i] - truth[j], 0.0)
            weight += gap
            agreed += gap * (1.0 if scores[i] > scores[j] else 0.5 if scores[i] == scores[j] else 0.0)
    return agreed / weight


@njit(cache=True, error_model="numpy")
def nearest_rows(sample: Sample, subset: IntArray, rows: IntArray, rng: np.random.Generator) -> IntArray:
    """The k nearest neighbours of each of `rows` outside its group, or -1 where there are too few.

    Non-negative floats sort as their bits do. Writing a row's index, scrambled, over the last bits of its
    distance makes the keys distinct and breaks ties at random, and each neighbour is then one branch-free
    minimum that the processor takes many rows at a time.
    """
    groups = sample.groups
    distances = np.empty(len(groups), np.float32)
    keys = distances.view(np.uint32)
    index_bits = 1
    while index_bits < len(groups):
        index_bits = 2 * index_bits + 1
    neighbors = np.empty((len(rows), sample.n_neighbors), np.int64)
    for i in range(len(rows)):
        _squared_distances(sample.columns, subset, rows[i], distances)
        group, scramble = groups[rows[i]], int(rng.random() * (index_bits + 1))
        for j in range(len(keys)):
            keys[j] = _EXCLUDED if groups[j] == group else (keys[j] & ~index_bits) | (j ^ scramble)
        floor = np.uint32(0)
        for rank in range(sample.n_neighbors):
            gap = np.uint32(_EXCLUDED - floor)
            for j in range(len(keys)):
                gap = min(gap, np.uint32(keys[j] - floor))  # keys below the floor wrap round to the top
            key = np.uint32(floor + gap)
            neighbors[i, rank] = (key & index_bits) ^ scramble if key < _EXCLUDED else -1
            floor = np.uint32(key + (key < _EXCLUDED))
    return neighbors


@njit(cache=True, fastmath={"contract"})
def _squared_distances(
    columns: NDArray[np.float32], subset: IntArray, row: int, distances: NDArray[np.float32]
) -> None:
    for j in range(len(distances)):
        distances[j] = 0
    # Four features a pass: reading and writing the sums costs more than the arithmetic.
    n_single = len(subset) % 4
    for at in range(n_single):
        a = subset[at]
        xa = columns[a, row]
        for j in range(len(distances)):
            da = columns[a, j] - xa
            distances[j] += da * da
    for at in range(n_single, len(subset), 4):
        a, b, c, d = subset[at], subset[at + 1], subset[at + 2], subset[at + 3]
        xa, xb, xc, xd = columns[a, row], columns[b, row], columns[c, row], columns[d, row]
        for j in range(len(distances)):
            da, db, dc, dd = columns[a, j] - xa, columns[b, j] - xb, columns[c, j] - xc, columns[d, j] - xd
            distances[j] += da * da + db * db + dc * dc + dd * dd
