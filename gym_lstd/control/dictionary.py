"""The default state features for control, and the weight that each feature gets."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gym_lstd.checks import FloatArray, IntArray, Matrix
from gym_lstd.features import RBF, FeatureMap, Flatten, radial
from gym_lstd.features.base import dense
from gym_lstd.spaces import Batch
from gym_lstd.storage.schema import stored

_MAX_PAIRED_DIMENSIONS = 10
_MAX_BUMPS = 200
_LOWEST_EXPONENT = -40.0
_SLOWEST = 0.02


@stored("control_features", "coordinates mean spread pairs centres precisions")
@dataclass(eq=False, repr=False)
class ControlFeatures(FeatureMap):
    """Standardised coordinates, their products, and Gaussian bumps in each pair of them and in all together.

    A policy that needs only two coordinates can then ignore the rest, and holds up when those leave the
    range of the data. The map is small, since LSPI solves for many policies.

    Attributes:
        mean, spread: of each coordinate.
        pairs: (2, products), the coordinates that are multiplied.
        centres, precisions: (bumps, coordinates); a precision is 0 where a bump ignores a coordinate.
    """

    coordinates: Flatten
    mean: FloatArray
    spread: FloatArray
    pairs: IntArray
    centres: FloatArray
    precisions: FloatArray

    @classmethod
    def from_data(
        cls, coordinates: Flatten, observations: Batch, rng: np.random.Generator, for_dynamics: bool = False
    ) -> "ControlFeatures":
        """Dynamics are smoother than values and couple all coordinates, so they get wide, full bumps."""
        points = coordinates(observations)
        n, d = points.shape
        mean, spread = points.mean(axis=0), radial.spread(points)
        points = (points - mean) / spread
        paired = d if d <= _MAX_PAIRED_DIMENSIONS else 0
        planes = list(itertools.combinations(range(d), 2)) if paired > 2 and not for_dynamics else []
        density, width = (1.5, 3.0) if for_dynamics else (0.67, 2.0)
        budget = min(round(density * math.sqrt(n * d)), _MAX_BUMPS)
        groups = [(plane, budget // len(planes)) for plane in planes] + [(tuple(range(d)), budget)]
        centres, precisions = [], []
        for axes, count in groups:
            bumps = RBF.from_data(
                points[:, axes], (max(count // 4, 2), max(count, 4)), width, scale=1.0, seed=rng
            )
            placing = np.eye(d)[list(axes)]
            centres.append(bumps.centres @ placing)
            precisions.append(np.outer(bumps.widths**-2.0, placing.sum(axis=0)))
        pairs = np.array(np.triu_indices(paired))
        return cls(coordinates, mean, spread, pairs, np.vstack(centres), np.vstack(precisions))

    @cached_property
    def _exponents(self) -> FloatArray:
        """What maps (x^2, x, 1) to every bump's exponent, after blank columns for the other features.

        A call then costs one product, and no copy.
        """
        pull = self.precisions * self.centres
        exponents = np.vstack([-0.5 * self.precisions.T, pull.T, -0.5 * (pull * self.centres).sum(axis=1)])
        return np.pad(exponents, ((0, 0), (self.centres.shape[1] + self.pairs.shape[1], 0)))

    def __call__(self, observations: Batch) -> FloatArray:
        x = (self.coordinates(observations) - self.mean) / self.spread
        plain = np.hstack([x, x[:, self.pairs[0]] * x[:, self.pairs[1]]])
        phi = np.hstack([x * x, x, np.ones((len(x), 1))]) @ self._exponents
        np.exp(np.maximum(phi, _LOWEST_EXPONENT, out=phi), out=phi)
        phi[:, : plain.shape[1]] = plain
        return np.asarray(phi)

    @property
    def names(self) -> list[str]:
        names = self.coordinates.names
        places = [
            ", ".join(f"{names[axis]}={centre[axis]:.3g}" for axis in np.flatnonzero(precision)[:6])
            for centre, precision in zip(self.centres * self.spread + self.mean, self.precisions, strict=True)
        ]
        widths = self.precisions.max(axis=1) ** -0.5
        bumps = [f"rbf({place}; width {width:.3g})" for place, width in zip(places, widths, strict=True)]
        return names + [f"{names[i]}*{names[j]}" for i, j in self.pairs.T] + bumps


def feature_scale(phi: Matrix, next_phi: Matrix, probes: Matrix) -> FloatArray:
    """A factor per feature that makes broad, slowly changing features cheap. The largest spread becomes 1.

    Unit variance would do the opposite: it inflates a bump that the data barely touch, whose value is
    then wild wherever an improved policy goes. `probes` are features of states between the logged ones.
    """
    parts = (phi, next_phi, probes)
    highest = np.max([dense(part.max(axis=0)).ravel() for part in parts], axis=0)
    ranges = highest - np.min([dense(part.min(axis=0)).ravel() for part in parts], axis=0)
    spread = _spread(phi)
    varies = spread > 1e-12 * np.abs(highest)
    if not varies.any():
        return np.zeros(len(spread))
    speed = np.divide(_spread(phi - next_phi), spread, out=np.ones_like(spread), where=varies)
    scale = np.divide(1, ranges * speed.clip(_SLOWEST), out=np.zeros_like(spread), where=varies)
    return np.asarray(scale / (scale * spread).max())


def _spread(matrix: Matrix) -> FloatArray:
    if sparse.issparse(matrix):
        return np.asarray(np.sqrt((matrix.power(2).mean(axis=0) - matrix.mean(axis=0) ** 2).clip(0)))
    return np.asarray(matrix.std(axis=0))


def is_table(phi: Matrix) -> bool:
    """Whether each row has a single 1 among zeros."""
    return bool(((phi != 0).sum(axis=1) == 1).all() and (phi.sum(axis=1) == 1).all())
