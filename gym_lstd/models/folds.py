"""Splitting a log so that neighbouring steps stay together."""

import numpy as np

from gym_lstd.checks import IntArray
from gym_lstd.transitions import Transitions

_FEWEST_UNITS = 32


def units(log: Transitions) -> IntArray:
    """A number per row, from 0: its episode, or its stretch of one where episodes are too few."""
    breaks = np.diff(log.episodes, prepend=log.episodes[0]) != 0
    if breaks.sum() < _FEWEST_UNITS // 2:
        breaks |= np.diff(np.arange(len(log)) * _FEWEST_UNITS // len(log), prepend=0) != 0
    return np.asarray(breaks.cumsum())


def deal(log: Transitions, n_parts: int, rng: np.random.Generator) -> IntArray:
    """A part for each row. Units are dealt round like cards, so every part sees all of a drifting log."""
    labels = units(log)
    rounds = np.tile(np.arange(n_parts), (labels[-1] // n_parts + 1, 1))
    return np.asarray(rng.permuted(rounds, axis=1).ravel()[labels])
