"""How far off the value of a single state may be."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import stdtrit

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.features import FeatureMap, Flatten
from gym_lstd.inference import checked_level
from gym_lstd.models.columns import Encoder, as_matrix, columns_of
from gym_lstd.models.soap import Singles
from gym_lstd.spaces import Batch

POOL = 1200
_ANCHORS = 300
_NEIGHBOURS = 30
_LEAST_SHARE = 0.05
_USUAL_SHARE = 0.25  # of the mean variance, which no place goes below: a neighbourhood shows its own poorly
_FREEDOM = 10
_MOST_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class StateErrors:
    """The variance of a value's error at some states. Others take that of the nearest within `reach`."""

    encoder: Encoder
    anchors: Singles
    variances: FloatArray
    reach: float

    @classmethod
    def of_table(cls, encoder: Encoder, observations: Batch, variances: FloatArray) -> "StateErrors":
        """For these very states, and no others."""
        return cls(encoder, encoder(as_matrix(observations)), variances, reach=0.0)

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
        points = encoder(as_matrix(observations))
        gaps = cdist(points, points)
        count = min(_NEIGHBOURS, len(points))
        near = np.argpartition(gaps[:_ANCHORS], count - 1, axis=1)[:, :count]
        spacings = gaps[:, :_ANCHORS].min(axis=1)
        np.fill_diagonal(gaps, np.inf)
        if np.ptp(episodes):
            gaps[episodes[:, np.newaxis] == episodes] = np.inf
        products, squares = misses * misses[gaps.argmin(axis=1)], misses**2
        shared = (products.sum() + 2 * np.sqrt(products @ products)) / (squares.sum() or 1)
        local = squares[near].mean(axis=1) + _USUAL_SHARE * squares.mean()
        variances = np.clip(2 * shared, _LEAST_SHARE, 1) * local + floor
        if unsupported is not None:
            variances[unsupported[:_ANCHORS]] = np.inf
        spacing = np.quantile(spacings, 0.99)
        return cls(encoder, points[:_ANCHORS], variances, float(2 * spacing + 0.1))

    def half_widths(self, observations: Batch, level: float) -> FloatArray:
        quantile = stdtrit(_FREEDOM, (1 + checked_level(level)) / 2)
        points = self.encoder(as_matrix(observations))
        gaps, nearest = KDTree(self.anchors).query(points)
        return np.asarray(quantile * np.sqrt(np.where(gaps <= self.reach, self.variances[nearest], np.inf)))


def locator(features: FeatureMap, observations: Batch) -> Encoder:
    """Reads the columns that `features` are built on, as far as that can be told."""
    matrix, inner = as_matrix(observations), getattr(features, "inner", None)
    columns = columns_of(inner) if isinstance(inner, Flatten) else np.arange(matrix.shape[1])
    return Encoder.of(matrix, np.zeros(matrix.shape[1], np.bool_), columns[:_MOST_COLUMNS])
