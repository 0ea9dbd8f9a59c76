"""Which rows follow which, read from their observations."""

import numpy as np
from numpy.typing import NDArray

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.spaces import Batch

_SAMPLE_ROWS = 2000
_MOST_COORDINATES = 256
_ROUNDING = 0.3  # of a typical step
_FLOAT32_ROUNDING = 1e-5
_ABOVE_CHANCE = 0.3
_MOST_ENVIRONMENTS = 4096
_BLOCK_ROWS = 100_000


def coordinates(batch: Batch, rows: IntArray | slice) -> FloatArray:
    """Some items as rows of floats. Of a wide item, such as an image, an even spread of its numbers."""
    parts = [array.reshape(len(array), -1) for array in spaces.leaves(batch)]
    return np.hstack([part[rows, :: -(-part.shape[1] // _MOST_COORDINATES)] for part in parts], dtype=float)


def thinned(rows: IntArray, most: int = _SAMPLE_ROWS) -> IntArray:
    """At most so many of the rows, chosen the same way each time and with no period."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def spread(observations: Batch) -> FloatArray:
    """The standard deviation of each coordinate, or 1 where that is 0."""
    deviation = coordinates(observations, thinned(np.arange(spaces.batch_length(observations)))).std(axis=0)
    return np.where(deviation > 0, deviation, 1.0)


def joins(observations: Batch, next_observations: Batch, lag: int = 1) -> BoolArray:
    """Where a row stops at the observation of the row `lag` further on, but for rounding."""
    reached, following = (
        spaces.take(next_observations, slice(-lag)),
        spaces.take(observations, slice(lag, None)),
    )
    joined = np.append(spaces.equal_rows(reached, following), np.zeros(lag, np.bool_))
    apart = np.flatnonzero(~joined[:-lag])
    if not len(apart) or all(array.dtype.kind != "f" for array in spaces.leaves((reached, following))):
        return joined
    scale = spread(observations)

    def distances(rows: IntArray, to: Batch) -> FloatArray:
        return np.asarray(
            np.linalg.norm((coordinates(reached, rows) - coordinates(to, rows)) / scale, axis=1)
        )

    sample = thinned(apart)
    mismatch = np.median(distances(sample, following))
    step = distances(sample, observations).mean()
    # Rounding spoils row after row. A few small mismatches are rows lost where the state was almost at rest.
    if mismatch < (_ROUNDING if len(apart) > len(joined) / 2 else _FLOAT32_ROUNDING) * step:
        for rows in np.array_split(apart, -(-len(apart) // _BLOCK_ROWS)):
            joined[rows] = distances(rows, following) <= max(np.sqrt(mismatch * step), 2.5 * mismatch)
    return joined


def share_joined(joined: BoolArray, ended: BoolArray, lag: int = 1) -> float:
    """The share of unfinished rows that are joined."""
    open_rows = joined[:-lag][~ended[:-lag]]
    return float(open_rows.mean()) if len(open_rows) else 1.0


def beats_chance(share: float, observations: Batch, next_observations: Batch, ended: BoolArray) -> bool:
    """Whether shuffled rows would be joined far less often than this."""
    rows = thinned(np.flatnonzero(~ended))
    if share == 1 or not len(rows):
        return True
    others = np.random.default_rng(0).integers(len(ended), size=len(rows))
    chance = spaces.equal_rows(spaces.take(next_observations, rows), spaces.take(observations, others)).mean()
    return bool(share >= chance + _ABOVE_CHANCE * (1 - chance))


def count_interleaved(observations: Batch, next_observations: Batch, ended: BoolArray) -> int:
    """How many environments take turns in the rows: the lag at which they join best."""
    most = min(_MOST_ENVIRONMENTS, len(ended) // 3)
    probes = thinned(np.flatnonzero(~ended[: len(ended) - most]), 64)
    if most < 2 or not len(probes):
        return 1
    scale, reached = spread(observations), coordinates(next_observations, probes)
    misses = sum(
        np.abs((coordinates(observations, slice(row + 1, row + 1 + most)) - point) / scale).sum(axis=1) ** 0.5
        for row, point in zip(probes.tolist(), reached, strict=True)
    )
    lag = int(np.argmin(misses)) + 1
    shares = [share_joined(joins(observations, next_observations, k), ended, k) for k in (1, lag)]
    better = shares[1] > shares[0] + _ABOVE_CHANCE * (1 - shares[0]) and shares[1] > 0.8
    return lag if better and beats_chance(shares[1], observations, next_observations, ended) else 1


def chain(origins: IntArray, targets: IntArray, may_follow: BoolArray, may_lead: BoolArray) -> IntArray:
    """Every row once, each followed if possible by one whose origin is its target."""
    n = len(origins)
    followers, leaders = np.flatnonzero(may_follow), np.flatnonzero(may_lead)
    _, leading, following = np.intersect1d(
        _tickets(targets[leaders], n), _tickets(origins[followers], n), True, return_indices=True
    )
    successors = np.full(n, -1)
    successors[leaders[leading]] = followers[following]
    heads = np.flatnonzero(~np.isin(np.arange(n), successors))

    order: dict[int, None] = {}
    successor = successors.tolist()
    for row in [*heads.tolist(), *range(n)]:  # after the chains, whatever forms cycles
        while row >= 0 and row not in order:
            order[row] = None
            row = successor[row]
    return np.fromiter(order, np.int64, n)


def _tickets(labels: IntArray, n: int) -> NDArray[np.int64]:
    """A distinct number for each item, from its label and its place in a random queue of its equals."""
    order = np.lexsort(
        (np.random.default_rng(len(labels) + int(labels[:8].sum())).random(len(labels)), labels)
    )
    tickets = np.empty(len(labels), np.int64)
    tickets[order] = (
        labels[order] * n + np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    )
    return tickets
