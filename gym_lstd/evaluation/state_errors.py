"""How far off the value of a single state may be."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.evaluation.intervals import checked_level
from gym_lstd.models.columns import Encoder, as_matrix
from gym_lstd.spaces import Batch
from gym_lstd.storage.schema import stored

POOL = 1500
_ANCHORS = 300
_NEIGHBOURS = 30
_LEAST_SHARE = 0.05
_USUAL_SHARE = 0.25  # of the mean variance, which no place goes below: a neighbourhood shows its own poorly
_FREEDOM = 10
_ROWS_AT_ONCE = 1000


@stored("state_errors", "encoder anchors variances reach")
@dataclass(frozen=True, eq=False)
class StateErrors:
    """The variance of a value's error at some states. Others take that of the nearest, if it is in `reach`."""

    encoder: Encoder
    anchors: FloatArray
    variances: FloatArray
    reach: float

    @classmethod
    def of_table(cls, observations: Batch, variances: FloatArray) -> "StateErrors":
        """For these very states, and no others."""
        matrix = as_matrix(observations)
        encoder = Encoder.of(matrix, np.zeros(matrix.shape[1], np.bool_))
        return cls(encoder, encoder(matrix), variances, reach=1e-5)

    @classmethod
    def of_misses(
        cls,
        encoder: Encoder,
        observations: Batch,
        misses: FloatArray,
        episodes: IntArray,
        floor: float,
        unsupported: BoolArray | None = None,
    ) -> "StateErrors":
        """From the held-out returns, less their values, of up to `POOL` rows in random order.

        A miss is the value's error plus the luck of one episode. Neighbours from different episodes share
        the error and not the luck, so their correlation says how much of the misses is error.

        Args:
            floor: the variance of errors that all states share, which misses do not show.
            unsupported: the rows whose value is a guess.
        """
        points = encoder(as_matrix(observations)).astype(np.float64)
        gaps = _squared_distances(points, points)
        count = min(_NEIGHBOURS, len(points))
        near = np.argpartition(gaps[:_ANCHORS], count - 1, axis=1)[:, :count]
        np.fill_diagonal(gaps, np.inf)
        if np.ptp(episodes):
            gaps[episodes[:, np.newaxis] == episodes] = np.inf
        products, squares = misses * misses[gaps.argmin(axis=1)], misses**2
        shared = (products.sum() + 2 * np.sqrt(products @ products)) / (squares.sum() or 1)
        local = squares[near].mean(axis=1) + _USUAL_SHARE * squares.mean()
        variances = np.clip(2 * shared, _LEAST_SHARE, 1) * local + floor
        if unsupported is not None:
            variances[unsupported[:_ANCHORS]] = np.inf
        spacing = np.quantile(_squared_distances(points, points[:_ANCHORS]).min(axis=1), 0.99)
        return cls(encoder, points[:_ANCHORS].astype(np.float32), variances, float(2 * spacing**0.5 + 0.1))

    def half_widths(self, observations: Batch, level: float) -> FloatArray:
        quantile = stdtrit(_FREEDOM, (1 + checked_level(level)) / 2)
        variances = np.empty(spaces.batch_length(observations))
        for first in range(0, len(variances), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            points = self.encoder(as_matrix(spaces.take(observations, rows))).astype(np.float64)
            gaps = _squared_distances(points, self.anchors.astype(np.float64))
            within = gaps.min(axis=1) <= self.reach**2
            variances[rows] = np.where(within, self.variances[gaps.argmin(axis=1)], np.inf)
        return np.asarray(quantile * np.sqrt(variances))


def _squared_distances(points: FloatArray, anchors: FloatArray) -> FloatArray:
    gaps = -2 * points @ anchors.T
    gaps += np.vecdot(points, points)[:, np.newaxis]
    gaps += np.vecdot(anchors, anchors)
    return np.asarray(gaps.clip(0, out=gaps))
