"""The state features of policies of format version 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.features import FeatureMap, Flatten
from gym_lstd.spaces import BatchLike

_LOWEST_EXPONENT = -40.0


@dataclass(eq=False, repr=False)
class ControlFeatures(FeatureMap):
    """Standardised coordinates, their products, and Gaussian bumps in each pair of them and in all together.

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

    @cached_property
    def _exponents(self) -> FloatArray:
        """What maps (x^2, x, 1) to every bump's exponent, after blank columns for the other features.

        A call then costs one product, and no copy.
        """
        pull = self.precisions * self.centres
        exponents = np.vstack([-0.5 * self.precisions.T, pull.T, -0.5 * (pull * self.centres).sum(axis=1)])
        return np.pad(exponents, ((0, 0), (self.centres.shape[1] + self.pairs.shape[1], 0)))

    def __call__(self, observations: BatchLike) -> FloatArray:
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
