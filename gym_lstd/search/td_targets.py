"""Temporal-difference targets, which turn "what does the value depend on?" into a problem for FUSE."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.search.subset_sample import N_STRATA, Sample, new_sample, normal_scores
from gym_lstd.transitions import Transitions

_TRACE = 0.5
_VALUE_NEIGHBORS = 30
_MAX_SWEEPS = 500
_N_BLOCKS = 10


def td_targets(
    batch: Transitions,
    gamma: float,
    states: NDArray[Any],
    next_states: NDArray[Any],
    rng: np.random.Generator,
) -> FloatArray:
    """Lambda-returns under a value V that is the mean target of the nearest `states`.

    They solve t = r + gamma ((1 - lambda) V(s') + lambda t'), with V(s') alone where a trajectory breaks.
    If the states have no columns, V is a constant.
    """
    neighbors = _nearest_states(states, next_states, rng) if states.shape[1] else None
    discounts, traces = batch.discounts(gamma), _TRACE * batch.continues
    targets = batch.rewards
    for _ in range(_MAX_SWEEPS):
        values = targets.mean() if neighbors is None else targets[neighbors].mean(axis=1)
        previous = targets
        targets = batch.rewards + discounts * (values + traces * (np.roll(targets, -1) - values))
        if np.ptp(targets - previous) <= 1e-4 * np.ptp(targets):
            break
    return targets


def _nearest_states(states: NDArray[Any], next_states: NDArray[Any], rng: np.random.Generator) -> IntArray:
    scores = normal_scores(np.concatenate([states, next_states])).T
    # A trace of noise spreads the neighbours of a discrete state over all its visits.
    known, sought = np.split(scores + rng.normal(0, 1e-4, scores.shape), 2)
    finder = NearestNeighbors(n_neighbors=min(_VALUE_NEIGHBORS, len(states))).fit(known)
    return np.asarray(finder.kneighbors(sought, return_distance=False))


def td_sample(
    columns: NDArray[np.float32],
    targets: FloatArray,
    n_neighbors: int,
    subsample: int,
    rng: np.random.Generator,
) -> Sample:
    """A sample whose neighbours come from other stretches of time, and whose rare targets are always drawn.

    Rows close in time have like targets and are close in any slow feature, whether it matters or not.
    """
    blocks = np.arange(len(targets)) * _N_BLOCKS // len(targets)
    low, high = np.quantile(targets, [0.01, 0.99])
    strata = np.digitize(targets, np.linspace(low, high, N_STRATA + 1)[1:-1])
    return new_sample(columns, targets[:, None], blocks, strata, n_neighbors, subsample, rng)
