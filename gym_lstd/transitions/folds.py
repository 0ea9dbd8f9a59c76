"""Splitting a log so that rows which depend on each other stay together."""

import numpy as np

from gym_lstd.checks import IntArray
from gym_lstd.transitions.fields import Fields

_FEWEST_GROUPS = 30
_LONGEST_RUN = 1000


def groups(log: Fields) -> IntArray:
    """A number per row, from 0: its cluster or episode. A few long episodes are cut into stretches."""
    if log.clusters is not None:
        labels, numbers = np.unique(log.clusters, return_inverse=True)
        if len(labels) >= _FEWEST_GROUPS / 3:
            return numbers
    if log.n_episodes >= _FEWEST_GROUPS:
        return log.episodes
    stretches = np.searchsorted(log.episodes, log.episodes)
    stretches = (np.arange(len(log)) - stretches) * _FEWEST_GROUPS // len(log)
    return np.cumsum((np.diff(log.episodes, prepend=0) != 0) | (np.diff(stretches, prepend=0) != 0))


def deal(log: Fields, n_parts: int, rng: np.random.Generator) -> IntArray:
    """A part for each row. Groups are dealt round like cards, so every part sees all of a drifting log."""
    labels = groups(log)
    rounds = np.tile(np.arange(n_parts), (labels.max() // n_parts + 1, 1))
    return np.asarray(rng.permuted(rounds, axis=1).ravel()[labels])


def shards(log: Fields, most: int, rng: np.random.Generator) -> list[IntArray]:
    """The rows, in as few parts of about `most` as hold them. Each has whole runs from all over the log."""
    if (count := -(-len(log) // most)) == 1:
        return [np.arange(len(log))]
    runs = _runs(log)
    parts = (rng.permutation(runs[-1] + 1) % count)[runs]
    return np.split(np.argsort(parts, kind="stable"), np.bincount(parts).cumsum()[:-1])


def sample_rows(log: Fields, most: int, rng: np.random.Generator) -> IntArray:
    """All the rows, or whole runs from all over the log that hold about `most` of them."""
    if len(log) <= most:
        return np.arange(len(log))
    runs = _runs(log)
    return np.flatnonzero(rng.permutation(runs[-1] + 1)[runs] <= (runs[-1] + 1) * most // len(log))


def _runs(log: Fields) -> IntArray:
    return np.asarray(np.cumsum(log.positions()[0] % _LONGEST_RUN == 0) - 1)
