"""Classic bases on a box: tile coding, Fourier, polynomial and random Fourier."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import FloatArray, IntArray, Matrix, Seed, as_count, as_generator
from gym_lstd.errors import InvalidInputError
from gym_lstd.features.base import FeatureMap, as_bounds, as_points, indicator_matrix, require_few_enough
from gym_lstd.spaces import BatchLike


@dataclass(eq=False, repr=False)
class _BoxBasis(FeatureMap):
    low: ArrayLike
    high: ArrayLike

    def __post_init__(self) -> None:
        self.low, self.high = self._low, self._high = as_bounds(self.low, self.high)

    def _in_unit_box(self, observations: BatchLike) -> FloatArray:
        """The observations with the box scaled to [0, 1]; those outside move to its nearest face."""
        points: FloatArray = (as_points(observations, len(self._low)) - self._low) / (self._high - self._low)
        return points.clip(0, 1)


@dataclass(eq=False, repr=False)
class TileCoding(_BoxBasis):
    """Sparse indicators of `n_tilings` shifted grids, each with `n_tiles` tiles across the box.

    The shifts are the odd multiples that Sutton and Barto (2018, section 9.5.4) recommend.
    """

    n_tiles: int = 8
    n_tilings: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        self.n_tiles = as_count(self.n_tiles, "n_tiles")
        self.n_tilings = as_count(self.n_tilings, "n_tilings")
        require_few_enough(math.prod(self._shape()))

    def _shape(self) -> tuple[int, ...]:
        # A shifted grid needs one more tile to reach the far side.
        return (self.n_tilings, *[self.n_tiles + 1] * len(self._low))

    def __call__(self, observations: BatchLike) -> Matrix:
        points = self._in_unit_box(observations) * self.n_tiles
        tilings = np.arange(self.n_tilings)
        columns = np.tile(tilings, (len(points), 1))
        for axis, coordinate in enumerate(points.T):
            shifts = tilings * (2 * axis + 1) % self.n_tilings / self.n_tilings
            columns *= self.n_tiles + 1
            columns += (coordinate[:, np.newaxis] + shifts).astype(np.int64)
        return indicator_matrix(columns, math.prod(self._shape()))

    @property
    def names(self) -> list[str]:
        return [f"tiling {tiling} tile {tile}" for tiling, *tile in np.ndindex(self._shape())]


@dataclass(eq=False, repr=False)
class Fourier(_BoxBasis):
    """cos(pi c . x) for each non-zero c in {0, ..., order}^d, x scaled to [0, 1] (Konidaris et al., 2011)."""

    order: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.order = as_count(self.order, "order")
        require_few_enough((self.order + 1) ** len(self._low))

    def _frequencies(self) -> IntArray:
        return np.indices([self.order + 1] * len(self._low)).reshape(len(self._low), -1).T[1:]

    def __call__(self, observations: BatchLike) -> FloatArray:
        angles = self._in_unit_box(observations) @ (np.pi * self._frequencies().T)
        return np.cos(angles, out=angles)

    @property
    def names(self) -> list[str]:
        return [f"cos{frequency}" for frequency in self._frequencies().tolist()]


@dataclass(eq=False, repr=False)
class Polynomial(FeatureMap):
    """Every product of one to `degree` coordinates of an observation with `dimensions` entries."""

    dimensions: int
    degree: int = 2

    def __post_init__(self) -> None:
        self.dimensions = as_count(self.dimensions, "dimensions")
        self.degree = as_count(self.degree, "degree")
        require_few_enough(math.comb(self.dimensions + self.degree, self.degree))

    def _terms(self) -> list[list[tuple[int, ...]]]:
        axes = range(self.dimensions)
        return [list(itertools.combinations_with_replacement(axes, k + 1)) for k in range(self.degree)]

    def __call__(self, observations: BatchLike) -> FloatArray:
        points = as_points(observations, self.dimensions)
        blocks = [math.prod(points[:, axes] for axes in np.transpose(terms)) for terms in self._terms()]
        return np.hstack(blocks)

    @property
    def names(self) -> list[str]:
        return [
            "*".join(
                f"obs[{axis}]" + (f"^{power}" if power > 1 else "") for axis, power in Counter(term).items()
            )
            for terms in self._terms()
            for term in terms
        ]


@dataclass(eq=False, repr=False)
class RandomFourier(FeatureMap):
    """sqrt(2 / p) cos(frequency . x + phase), which approximate a kernel (Rahimi and Recht, 2007)."""

    frequencies: FloatArray
    phases: FloatArray

    @classmethod
    def gaussian(
        cls, dimensions: int, n_features: int, width: ArrayLike = 1.0, seed: Seed = 0
    ) -> "RandomFourier":
        """For the Gaussian kernel of this `width`: one number, or one per dimension."""
        shape = (as_count(n_features, "n_features"), as_count(dimensions, "dimensions"))
        require_few_enough(n_features)
        widths = np.ravel(width).astype(np.float64)
        if widths.size not in (1, dimensions) or not (widths > 0).all():
            raise InvalidInputError(f"width must be positive. Pass one number, or {dimensions} of them.")
        rng = as_generator(seed)
        return cls(rng.standard_normal(shape) / widths, rng.uniform(0, 2 * np.pi, shape[0]))

    def __call__(self, observations: BatchLike) -> FloatArray:
        angles = as_points(observations, self.frequencies.shape[1]) @ self.frequencies.T + self.phases
        return np.cos(angles, out=angles) * math.sqrt(2 / len(self.phases))

    @property
    def names(self) -> list[str]:
        return [f"random_fourier[{i}]" for i in range(len(self.phases))]
