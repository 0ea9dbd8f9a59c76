"""A smooth regression of what a step leads to."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.control.actions import Actions
from gym_lstd.features import FeatureMap, Flatten
from gym_lstd.spaces import Batch
from gym_lstd.storage.schema import stored
from gym_lstd.transitions import Transitions

_ROBUST_PASSES = 3
_NUDGE = 0.04  # in standard deviations
_CONSTANT = 10.0  # large columns all but escape the penalty
_MAX_ROWS = 10_000
_MAX_ACTION_TERMS = 200
_FEW_VALUES = 0.05  # a coordinate with fewer distinct values per row than this is a label or a counter


def is_continuous(points: FloatArray) -> BoolArray:
    """Which columns take values between the logged ones."""
    distinct = 1 + (np.diff(np.sort(points[:_MAX_ROWS], axis=0), axis=0) > 0).sum(axis=0)
    many: BoolArray = distinct > 1 + _FEW_VALUES * min(len(points), 2000)
    return np.asarray(many & (points % 1 != 0).any(axis=0))


def with_coordinates(observations: Batch, coordinates: Flatten, values: FloatArray) -> Batch:
    """A copy of `observations` in which the Box entries that `coordinates` reads hold `values`."""
    columns = np.array(coordinates.columns, dtype=np.int64)
    leaves, first = iter(spaces.leaf_spaces(coordinates.space)), 0

    def write(array: Any) -> Any:
        nonlocal first
        _, leaf = next(leaves)
        width = math.prod(leaf.shape) if isinstance(leaf, Box) else int(spaces.discrete_range(leaf)[1].sum())
        own = (first <= columns) & (columns < first + width)
        if own.any():
            array = np.array(array, dtype=np.float64, order="C")
            array.reshape(len(array), -1)[:, columns[own] - first] = values[:, own]
        first += width
        return array

    return spaces.map_batch(write, observations)


@stored("dynamics", "basis moving weights offsets low high")
@dataclass(frozen=True, eq=False)
class Dynamics:
    """The expected change of the continuous coordinates, the reward and the chance of ending, per action.

    Attributes:
        basis: the features that the regression reads.
        moving: the continuous coordinates.
        weights, offsets: (features, actions, outcomes) and (actions, outcomes).
        low, high: the range of the coordinates in the data, which predictions do not leave.
    """

    basis: FeatureMap
    moving: Flatten
    weights: FloatArray
    offsets: FloatArray
    low: FloatArray
    high: FloatArray

    def outcomes(self, observations: Batch) -> FloatArray:
        """Shape (n, actions, outcomes): the next coordinates, then the reward and the chance of ending."""
        phi = self.basis(observations)
        flat = phi @ self.weights.reshape(len(self.weights), -1)
        outcomes: FloatArray = flat.reshape(len(phi), *self.offsets.shape) + self.offsets
        outcomes[..., :-2] += self.moving(observations)[:, np.newaxis]
        return outcomes

    def move(self, observations: Batch, coordinates: FloatArray) -> Batch:
        """`observations` moved to predicted coordinates."""
        return with_coordinates(observations, self.moving, coordinates.clip(self.low, self.high))

    def successors(self, observations: Batch) -> Batch:
        """The expected next observation for each observation and, within it, each action."""
        coordinates = self.outcomes(observations)[..., :-2]
        n, n_actions, dimensions = coordinates.shape
        repeated = spaces.take(observations, np.arange(n).repeat(n_actions))
        return self.move(repeated, coordinates.reshape(-1, dimensions))


def fit_dynamics(
    batch: Transitions, actions: Actions, basis: FeatureMap, moving: Flatten, rng: np.random.Generator
) -> tuple[Dynamics, FloatArray]:
    """The regression, and its outcomes for the logged actions."""
    now, later, phi = moving(batch.observations), moving(batch.next_observations), basis(batch.observations)
    targets = np.column_stack([later - now, batch.rewards, batch.terminated])
    mean, spread = phi.mean(axis=0), np.ptp(phi, axis=0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-9 * np.abs(mean))
    # The leading features are the broadest, and only they may bend the effect of an action.
    n_codes = actions.codes.shape[1]
    broad = min(max(len(mean) // 3, now.shape[1]), _MAX_ACTION_TERMS // max(n_codes, 1))
    codes = np.column_stack([np.ones(len(batch)), actions.taken_codes])

    def design_of(phi: FloatArray, codes: FloatArray) -> FloatArray:
        centred = (phi - mean) * scale
        bends = codes[:, 1:, np.newaxis] * centred[:, np.newaxis, :broad]
        return np.hstack([_CONSTANT * codes, centred, bends.reshape(len(phi), -1)])

    design, rows = design_of(phi, codes), rng.permutation(len(batch))[:_MAX_ROWS]
    # Observations often lie on a surface, as a sine and a cosine do. Without a penalty on the slope, the fit
    # is free to be steep across that surface, and a simulated episode is thrown off it.
    nudged = now[rows] + _NUDGE * now.std(axis=0) * rng.standard_normal(now[rows].shape)
    beside = basis(with_coordinates(spaces.take(batch.observations, rows), moving, nudged))
    slopes = design_of(beside, codes[rows]) - design[rows]
    coef = _robust_ridge(design[rows], targets[rows], slopes.T @ slopes)

    constants, shared, bent = np.split(coef, np.cumsum([1 + n_codes, len(mean)]))
    weights = np.repeat(shared[:, np.newaxis], len(actions.codes), axis=1)
    weights[:broad] += np.einsum("ac,cjo->jao", actions.codes, bent.reshape(n_codes, broad, coef.shape[1]))
    weights *= scale[:, np.newaxis, np.newaxis]
    offsets = _CONSTANT * (constants[0] + actions.codes @ constants[1:]) - np.tensordot(mean, weights, 1)
    visited = np.vstack([now, later])
    fitted = design @ coef
    fitted[:, :-2] += now
    return Dynamics(basis, moving, weights, offsets, visited.min(axis=0), visited.max(axis=0)), fitted


def _robust_ridge(design: FloatArray, targets: FloatArray, roughness: FloatArray) -> FloatArray:
    """Ridge regression that discounts rows whose motion is far off the fit, such as hitting a wall."""
    coef = _ridge(design, targets, roughness)
    for _ in range(_ROBUST_PASSES if targets.shape[1] > 2 else 0):
        errors = (targets - design @ coef)[:, :-2]
        usual = 6 * np.median(np.abs(errors), axis=0) + 1e-3 * targets[:, :-2].std(axis=0) + 1e-300
        root = 1 / np.sqrt(1 + ((errors / usual) ** 2).mean(axis=1, keepdims=True))
        coef[:, :-2] = _ridge(design * root, targets[:, :-2] * root, roughness)
    return coef


def _ridge(design: FloatArray, targets: FloatArray, roughness: FloatArray) -> FloatArray:
    """Each target's penalty minimises generalised cross-validation."""
    n = len(design)
    powers, axes = np.linalg.eigh(design.T @ design + roughness)
    powers = powers.clip(0)
    along = axes.T @ (design.T @ targets)
    inverses = 1 / (powers + n * np.logspace(-8, 0, 17)[:, np.newaxis])
    errors = (targets**2).sum(axis=0) - (inverses * (2 - powers * inverses)) @ along**2
    freedom = (n - 1.4 * (powers * inverses).sum(axis=1, keepdims=True)).clip(1e-3)
    best: IntArray = (errors / freedom**2).argmin(axis=0)
    return np.asarray(axes @ (inverses[best].T * along))
