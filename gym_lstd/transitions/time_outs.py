"""Time-outs that a log shows neither by a flag nor by a break, as each next observation is the next row's."""

from itertools import combinations
from math import gcd

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.transitions.layout import rows_behind
from gym_lstd.transitions.ordering import coordinates
from gym_lstd.transitions.repairs import Rows

_MOST_NUMBERS = 400_000
_MOST_INPUTS = 32
_PROBES = 10
_SHORTEST_LIMIT = 4
_LEAST_RANK = 0.8
_LOG_CHANCE = np.log(1e-6)


def hidden_time_outs(rows: Rows, ended: BoolArray) -> IntArray:
    """Rows that come at a fixed period, move unlike all others, and forget the state that they left."""
    continues = rows.joined & ~ended
    lengths = rows_behind(continues) + 1
    width = coordinates(rows.observations, slice(1)).shape[1]
    studied = np.flatnonzero(continues[: max(_MOST_NUMBERS // width, 5000)])
    if len(studied) < 5 * _SHORTEST_LIMIT or lengths.max() <= _SHORTEST_LIMIT:
        return studied[:0]
    surprise = _surprise(rows, studied)
    ranked = np.sort(surprise)
    rarity = 1 - np.searchsorted(ranked, surprise) / len(studied)  # the share of rows as surprising
    probes = lengths[studied[np.argsort(surprise)[-_PROBES:]]].tolist()
    candidates = {(gcd(a, b), 0) for a, b in combinations(probes, 2)}
    if continues[:-1].all():  # one unbroken run, which may begin in mid-episode
        periods = {(gcd(a - b, a - c), a) for a, b, c in combinations(probes, 3)}
        candidates |= {(period, a % period) for period, a in periods if period}

    best, found = _LOG_CHANCE, None
    for period, phase in sorted(candidates):
        due = lengths[studied] % period == phase if period >= _SHORTEST_LIMIT else np.zeros(1, np.bool_)
        if due.sum() > 1 and np.median(rarity[due]) < max(1 - _LEAST_RANK, 1 / period) / 2 + 0.5 / period:
            # Chernoff's bound on the product of so many uniform ranks, allowing for the search.
            count, total = due.sum(), -np.log(rarity[due]).sum()
            log_chance = count - total + count * np.log(total / count) + np.log(period)
            if log_chance < best:
                best, found = log_chance, (period, phase)
    if found is None:
        return studied[:0]
    time_outs = np.flatnonzero(continues & (lengths % found[0] == found[1]))
    return time_outs if _forgets(rows, time_outs, studied) else time_outs[:0]


def _surprise(rows: Rows, studied: IntArray) -> FloatArray:
    """How unusual each row's move is: its rarity among codes, or else how far a linear fit misses it."""
    left, reached = coordinates(rows.observations, studied), coordinates(rows.next_observations, studied)
    if left.shape[1] == 1 and spaces.leaves(rows.observations)[0].dtype.kind != "f":
        origins, moves = spaces.label_rows(left), spaces.label_rows((left, reached))
        return np.asarray((np.bincount(origins)[origins] + 1) / np.bincount(moves)[moves] ** 2)
    inputs = np.column_stack([np.ones(len(left)), left[:, :_MOST_INPUTS]])
    change = reached - left
    moved = np.abs(change - inputs @ np.linalg.lstsq(inputs, change)[0])
    moved *= moved > 1e-9 * np.abs(change).max(axis=0)  # what is left of an exact fit is rounding
    usual = moved.mean(axis=0)
    return np.asarray((moved / np.where(usual > 0, usual, 1)).max(axis=1))


def _forgets(rows: Rows, time_outs: IntArray, studied: IntArray) -> bool:
    """Whether no coordinate carries over these rows, as the rest do when a clock in the state wraps round."""
    time_outs = time_outs[: len(studied)]
    left, reached = coordinates(rows.observations, time_outs), coordinates(rows.next_observations, time_outs)
    varied = (np.ptp(left, axis=0) > 0) & (np.ptp(reached, axis=0) > 0)
    if not np.ptp(left, axis=0).any():
        return False  # the same move every time is part of the task
    left, reached = ((side - side.mean(axis=0))[:, varied] for side in (left, reached))
    correlations = (left * reached).mean(axis=0) / (left.std(axis=0) * reached.std(axis=0))
    return bool((correlations < max(0.3, 3.5 / np.sqrt(len(time_outs)))).all())
