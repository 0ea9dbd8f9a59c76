"""Features of a state together with the steps that it has left."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import sparse

from gym_lstd.checks import FloatArray, IntArray, Matrix
from gym_lstd.features.base import FeatureMap, dense, side_by_side
from gym_lstd.spaces import Batch, BatchLike

_KNOT_SHARES = (0.025, 0.08, 0.2, 0.45, 0.72, 1.0)
_SMOOTH_VARYING = 24


@dataclass(eq=False, repr=False)
class Timed(FeatureMap):
    """A map of pairs `(observations, steps_left)`, whose columns are all zero when no step is left.

    First come the columns of `features`, which fade out below the first knot. Then, for each knot, come a
    constant and the first `n_varying` columns, times a hat function that is 1 there and 0 at other knots.
    """

    features: FeatureMap
    knots: IntArray
    n_varying: int

    @classmethod
    def smooth(cls, features: FeatureMap, horizon: int) -> "Timed":
        """A few knots, closer together near the end, where a value changes fastest."""
        knots = np.unique(np.ceil(np.multiply(_KNOT_SHARES, horizon))).astype(np.int64)
        return cls(features, knots, _SMOOTH_VARYING)

    def __call__(self, observations: BatchLike) -> Matrix:
        states, steps_left = split_clock(observations)
        phi = self.features(states)
        place = np.interp(steps_left, np.append(0, self.knots), np.arange(len(self.knots) + 1))
        if sparse.issparse(phi):
            return self._sparse(phi, place)
        n, width = phi.shape
        varying = np.hstack([np.ones((n, 1)), dense(phi[:, : self.n_varying])])
        hats = (1 - np.abs(place[:, np.newaxis] - np.arange(1, len(self.knots) + 1))).clip(0)
        matrix = np.empty((n, width + hats.shape[1] * varying.shape[1]))
        np.multiply(phi, place.clip(0, 1)[:, np.newaxis], out=matrix[:, :width])
        matrix[:, width:] = (hats[:, :, np.newaxis] * varying[:, np.newaxis]).reshape(n, -1)
        return matrix

    def _sparse(self, phi: Matrix, place: FloatArray) -> Matrix:
        varying = sparse.coo_array(side_by_side([np.ones((len(place), 1)), phi[:, : self.n_varying]]))
        n, width = varying.shape
        below = np.floor(place).astype(np.int64)[varying.row]
        share = place[varying.row] - below
        # Each row lies between two knots. The blocks at either end, for no knot, are dropped.
        both = sparse.csr_array(
            (
                np.tile(varying.data, 2) * np.append(1 - share, share),
                (np.tile(varying.row, 2), np.tile(varying.col, 2) + width * np.append(below, below + 1)),
            ),
            shape=(n, width * (len(self.knots) + 2)),
        )
        return side_by_side([sparse.diags_array(place.clip(0, 1)) @ phi, both[:, width:-width]])

    @property
    def names(self) -> list[str]:
        names = self.features.names
        varying = ["1", *names[: self.n_varying]]
        return names + [f"{name} near {knot} steps left" for knot in self.knots for name in varying]


def split_clock(pair: BatchLike) -> tuple[Batch, FloatArray]:
    """The observations and the steps left, from the pair that features take under a horizon."""
    observations, steps_left = cast(tuple[Batch, Batch], pair)
    return observations, np.asarray(steps_left, np.float64)
