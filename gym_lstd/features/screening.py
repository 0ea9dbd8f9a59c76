"""Finding the observation dimensions that can matter to a value.

A dimension matters if the reward or the end of an episode depends on it, or if it is coupled, now or one
step later, to a dimension that matters. Independent noise is linked to nothing, whether fast or slow.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from gym_lstd.checks import BoolArray, FloatArray, IntArray

Singles = NDArray[np.float32]
Reals = NDArray[np.floating]

_DEGREE = 4
_FALSE_ALARM = 0.001  # the chance, per round of tests, of keeping some independent dimension
_MAX_PRODUCT_WORK = 4e9


@dataclass(frozen=True)
class _Signals:
    """Centred columns of unit norm, with how their energy is spread over time scales and over rows."""

    columns: Singles
    octaves: Singles  # (scales, columns): the weighted energy of each Haar band
    spikiness: Singles  # about 1 / sqrt(k) for a column whose energy lies in k rows

    @classmethod
    def of(cls, values: Reals) -> "_Signals":
        columns = (values - values.mean(axis=0)).astype(np.float32, copy=False)
        norms = np.sqrt(_energy(columns))
        columns *= np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-4)
        smooth = columns
        octaves: list[Singles] = []
        while half := len(smooth) // 2:
            even, odd = smooth[0 : 2 * half : 2], smooth[1 : 2 * half : 2]
            # The coarsest bands have few, dependent terms, so they count for more.
            weight = ((1 + 16 / half) / half) ** 0.5
            octaves.append(_energy(even - odd) * (weight / 2 ** (len(octaves) + 1)))
            smooth = even + odd
        return cls(columns, np.array(octaves), np.sqrt(_energy(columns * columns)))

    def chance(self, other: "_Signals") -> Singles:
        """The spread of the correlations with `other` under independence. Slow series agree more often."""
        return np.asarray(np.sqrt(self.octaves.T @ other.octaves + 1e-12))

    def depends_on(self, other: "_Signals") -> BoolArray:
        """For each column, whether it is correlated beyond chance with some column of `other`."""
        scores = self.columns.T @ other.columns / self.chance(other)
        return _significant(scores, np.maximum.outer(self.spikiness, other.spikiness))


def _energy(columns: Singles) -> Singles:
    return np.asarray(np.einsum("ij,ij->j", columns, columns))


def _significant(scores: Reals, spikiness: Reals | float) -> BoolArray:
    """The rows with a score too large for chance. Rare events have heavier tails than the normal law."""
    normal = -ndtri(_FALSE_ALARM / (2 * scores.size))
    return np.asarray((np.abs(scores) > normal + spikiness * normal**2 / 3).any(axis=1))


def _polynomials(points: Singles) -> Singles:
    """Chebyshev polynomials of points in [-1, 1], degree by degree. Being bounded, they have light tails."""
    terms = [np.ones_like(points), points]
    for _ in range(_DEGREE - 1):
        terms.append(2 * points * terms[-1] - terms[-2])
    return np.hstack(terms[1:])


def _in_unit_range(columns: FloatArray) -> FloatArray:
    ranges = np.ptp(columns, axis=0)
    return columns / np.where(ranges > 0, ranges, 1)


def _orthonormal(columns: Singles) -> Singles:
    doubles = columns.astype(np.float64)
    sizes, directions = np.linalg.eigh(doubles.T @ doubles)
    return np.asarray(doubles @ (directions / np.sqrt(sizes.clip(0) + 1e-6)), dtype=np.float32)


def relevant_dimensions(
    points: FloatArray, next_points: FloatArray, outcomes: FloatArray, clues: FloatArray | None = None
) -> IntArray:
    """The columns of `points` that are linked to `outcomes`, an (n, k) matrix such as rewards and endings.

    Those linked to `clues` count too, with no search for faint or joint effects. If none is linked,
    it returns those that persist from step to step, and failing that, all that vary.
    """
    varying = np.flatnonzero(np.ptp(points, axis=0) > 0)
    if len(varying) < 2:
        return varying if len(varying) else np.arange(1)
    centre, spread = points.mean(axis=0)[varying], points.std(axis=0)[varying]
    now, later = (((x[:, varying] - centre) / spread).astype(np.float32) for x in (points, next_points))
    n, d = now.shape
    bounded = np.tanh(now / 2)
    shapes = _Signals.of(_polynomials(bounded))
    slopes = np.einsum("ij,ij->j", now, later) / n
    # What a step adds to a dimension shows its drivers far more sharply than its level does.
    steps = _Signals.of(later - slopes * now)
    outcomes = _in_unit_range(outcomes - outcomes.mean(axis=0))

    def drivers(targets: _Signals) -> BoolArray:
        return np.asarray(shapes.depends_on(targets).reshape(_DEGREE, d).any(axis=0))

    kept = np.zeros(d, dtype=np.bool_)
    found = drivers(_Signals.of(outcomes)) | _jointly_linear(shapes.columns[:, :d], outcomes)
    if clues is not None:
        found |= drivers(_Signals.of(_in_unit_range(clues)))
    while not kept.all():
        if not found.any():
            # A dimension that the kept ones partly reveal shows only in what they leave of both.
            basis = _orthonormal(shapes.columns[:, np.tile(kept, _DEGREE)])
            left, rest = (_Signals.of(x - basis @ (basis.T @ x)) for x in (outcomes, shapes.columns))
            partly = rest.depends_on(left).reshape(_DEGREE, d).any(axis=0)
            found = (partly | _interacting(shapes, d, left)) & ~kept
            if not found.any():
                break
        kept |= found
        own_shapes = shapes.columns[:, np.tile(found, _DEGREE)]
        own = _Signals.of(np.hstack([own_shapes, steps.columns[:, found]]))
        found = (drivers(own) | steps.depends_on(_Signals.of(own_shapes))) & ~kept
    if not kept.any():
        kept = _significant(slopes[:, np.newaxis] * np.sqrt(n), 0)
    return varying[kept] if kept.any() else varying


def _jointly_linear(columns: Singles, outcomes: FloatArray) -> BoolArray:
    """The columns with a clear slope in one regression on all, where none is noise to another."""
    n, d = columns.shape
    if d**2 > n:
        return np.zeros(d, dtype=np.bool_)
    doubles = columns.astype(np.float64)
    duals = doubles @ np.linalg.inv(doubles.T @ doubles + 1e-6 * np.eye(d))  # each free of the others
    errors = outcomes - doubles @ (duals.T @ outcomes)
    own, left = _Signals.of(duals), _Signals.of(errors)
    scores = own.columns.T @ outcomes / (np.linalg.norm(errors, axis=0) + 1e-4) / own.chance(left)
    return _significant(scores, np.maximum.outer(own.spikiness, left.spikiness))


def _interacting(shapes: _Signals, d: int, targets: _Signals) -> BoolArray:
    """The dimensions in some pair whose product drives a target, as in an exclusive or."""
    n = min(len(shapes.columns), max(int(_MAX_PRODUCT_WORK / d**2), 2))
    linear, targets = _Signals.of(shapes.columns[:n, :d]), _Signals.of(targets.columns[:n])
    found = np.zeros(d, dtype=np.bool_)
    for target, chance, spikiness in zip(
        targets.columns.T, targets.chance(linear), targets.spikiness, strict=True
    ):
        if target.any():
            correlations = (linear.columns.T * target) @ linear.columns * n**0.5
            np.fill_diagonal(correlations, 0)
            # A product changes at least as fast as its faster factor.
            found |= _significant(correlations / np.minimum.outer(chance, chance), 2 * spikiness)
    return found
