"""Radial basis functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from gym_lstd.checks import FloatArray, Seed, as_count, as_generator, as_numbers, require_finite
from gym_lstd.errors import InvalidInputError
from gym_lstd.features.base import FeatureMap, as_bounds, as_points, require_few_enough
from gym_lstd.spaces import BatchLike

# Below exp(-40) a bump is nothing beside its peak, and products of such numbers are slow subnormals.
_LOWEST_EXPONENT = -40.0
_CENTRE_CANDIDATES = 4000


@dataclass(eq=False, repr=False, init=False)
class RBF(FeatureMap):
    """Bumps exp(-|(x - centre) / scale|^2 / (2 width^2)).

    Args:
        centres: one row per bump.
        widths: one for all bumps, or one each.
        scale: the unit of each dimension, or one for all.
        metric: a matrix that multiplies the scaled differences, to stretch the bumps along any direction.
        heavy_tails: use 1 / (1 + u) in place of exp(-u), which reaches farther across gaps in data.
    """

    centres: FloatArray
    widths: FloatArray
    scale: FloatArray
    metric: FloatArray | None
    heavy_tails: bool

    def __init__(
        self,
        centres: ArrayLike,
        widths: ArrayLike = 1.0,
        scale: ArrayLike = 1.0,
        metric: ArrayLike | None = None,
        heavy_tails: bool = False,
    ) -> None:
        self.centres, self.heavy_tails = _as_rows(centres, "centres"), heavy_tails
        self.widths = _positive(widths, "widths", len(self.centres))
        self.scale = _positive(scale, "scale", self.centres.shape[1])
        self.metric = None if metric is None else _as_rows(metric, "metric")

    @cached_property
    def _terms(self) -> tuple[FloatArray, FloatArray]:
        """An origin near the data, and the matrix that takes (x, |x|^2, 1) to every exponent at once."""
        origin = self.centres.mean(axis=0)
        centres = _embed(self.centres - origin, self.scale, self.metric)
        terms = np.vstack([centres.T, np.full(len(centres), -0.5), -0.5 * np.vecdot(centres, centres)])
        return origin, terms / self.widths**2

    def __call__(self, observations: BatchLike) -> FloatArray:
        origin, right = self._terms
        points = _embed(as_points(observations, len(origin)) - origin, self.scale, self.metric)
        left = np.ones((len(points), len(right)))
        left[:, :-2], left[:, -2] = points, np.vecdot(points, points)
        exponent: FloatArray = left @ right
        if self.heavy_tails:
            return np.reciprocal(np.subtract(1, exponent, out=exponent), out=exponent)
        np.maximum(exponent, _LOWEST_EXPONENT, out=exponent)
        return np.exp(exponent, out=exponent)

    @property
    def names(self) -> list[str]:
        def place(centre: FloatArray) -> str:
            return ", ".join(f"{x:.3g}" for x in centre[:6].tolist()) + (", ..." if len(centre) > 6 else "")

        pairs = zip(self.centres, self.widths, strict=True)
        return [f"rbf({place(centre)}; width {width:.3g})" for centre, width in pairs]

    @classmethod
    def grid(
        cls, low: ArrayLike, high: ArrayLike, per_side: int | Sequence[int], width: float = 1.0
    ) -> "RBF":
        """A regular grid from `low` to `high`; `width` is in grid spacings.

        A list of sizes gives a multi-resolution basis, one grid for each.
        """
        lows, highs = as_bounds(low, high)
        sizes = [as_count(size, "per_side", minimum=2) for size in np.atleast_1d(per_side)]
        require_few_enough(sum(size ** len(lows) for size in sizes))
        grids = [np.indices([size] * len(lows)).reshape(len(lows), -1).T / (size - 1) for size in sizes]
        widths = np.repeat(width / (np.array(sizes) - 1), [len(grid) for grid in grids])
        return cls(lows + np.vstack(grids) * (highs - lows), widths, highs - lows)

    @classmethod
    def from_data(
        cls,
        observations: ArrayLike,
        n_centres: int | Sequence[int] = (40, 160, 400),
        width: float = 2.0,
        *,
        scale: ArrayLike | None = None,
        metric: ArrayLike | None = None,
        seed: Seed = 0,
    ) -> "RBF":
        """Centres spread over the data by k-means++ seeding, so no bounds are needed.

        A list of counts gives one level of resolution for each. `width` is in units of the distance
        between a level's neighbouring centres, and `scale` defaults to each dimension's standard deviation.
        """
        points = _as_rows(observations, "observations")
        counts = [as_count(count, "n_centres") for count in np.atleast_1d(n_centres)]
        if scale is None:
            scale = spread(points)
        embedded = _embed(points, scale, metric)
        chosen = spread_rows(embedded, max(counts), as_generator(seed))
        levels = [chosen[:count] for count in sorted({min(count, len(chosen)) for count in counts})]
        widths = [np.full(len(level), width * _spacing(embedded[level])) for level in levels]
        return cls(points[np.concatenate(levels)], np.concatenate(widths), scale, metric)


def spread(points: FloatArray) -> FloatArray:
    """The standard deviation of each column, or 1 where it is constant."""
    return np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1.0)


def _embed(points: FloatArray, scale: ArrayLike, metric: ArrayLike | None) -> FloatArray:
    scaled: FloatArray = points / np.asarray(scale)
    return scaled if metric is None else scaled @ np.asarray(metric)


def spread_rows(points: FloatArray, count: int, rng: np.random.Generator) -> list[int]:
    """Up to `count` distinct rows by k-means++ seeding. Every prefix of them is well spread too."""
    candidates = rng.permutation(len(points))[: max(_CENTRE_CANDIDATES, 4 * count)]
    pool = np.ascontiguousarray(points[candidates])
    chosen = [0]
    gaps = np.full(len(pool), np.inf)
    while len(chosen) < count:
        np.minimum(gaps, cdist(pool[chosen[-1:]], pool, "sqeuclidean")[0], out=gaps)
        cumulative = gaps.cumsum()
        if cumulative[-1] == 0:
            break
        chosen.append(int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right")))
    return list(candidates[chosen])


def _spacing(centres: FloatArray) -> float:
    if len(centres) == 1:
        return 1.0
    return float(np.median(np.partition(cdist(centres[:500], centres), 1, axis=1)[:, 1]))


def _as_rows(values: ArrayLike, name: str) -> FloatArray:
    array = np.atleast_1d(as_numbers(values, name)).astype(np.float64)
    if array.size == 0:
        raise InvalidInputError(f"{name} is empty. Pass at least one row.")
    require_finite(array, name)
    return array.reshape(len(array), -1)


def _positive(values: ArrayLike, name: str, length: int) -> FloatArray:
    array = as_numbers(values, name).astype(np.float64).ravel()
    if array.size not in (1, length) or not (np.isfinite(array) & (array > 0)).all():
        raise InvalidInputError(f"{name} must be positive. Pass one number, or {length} of them.")
    return np.resize(array, length)


@dataclass(eq=False, repr=False)
class ChainFeatures(FeatureMap):
    """The basis of the corrupted chain (Geist et al., 2012): bumps on the position, then the noise as it is.

    There is no constant column, since `Problem` fits an intercept.
    """

    length: int = 20
    n_noise: int = 800
    n_rbf: int = 5

    def __call__(self, observations: BatchLike) -> FloatArray:
        points = as_points(observations, 1 + self.n_noise)
        return np.hstack([self._bumps(points[:, 0]), points[:, 1:]])

    @cached_property
    def _bumps(self) -> RBF:
        return RBF.grid(1, self.length, self.n_rbf)

    @property
    def names(self) -> list[str]:
        bumps = [f"rbf(position {centre:.4g})" for centre in self._bumps.centres[:, 0]]
        return bumps + [f"noise[{i}]" for i in range(self.n_noise)]
