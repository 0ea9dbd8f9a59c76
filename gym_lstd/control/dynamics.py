"""The model's expected next state, as a regression that a policy can carry."""

import math
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.control.actions import ActionArray
from gym_lstd.features import FeatureMap, Flatten
from gym_lstd.features.radial import spread
from gym_lstd.models import Model
from gym_lstd.spaces import Array, Batch
from gym_lstd.transitions import Transitions

_MAX_ROWS = 10_000
_DRAWN = 4000
_RIDGE = 1e-7
_ROBUST_PASSES = 4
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

    def write(array: Array) -> Array:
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


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The expected change of the continuous coordinates, per action.

    Attributes:
        basis: the features that the regression reads.
        moving: the continuous coordinates.
        weights, offsets: (features, actions, outcomes) and (actions, outcomes). The outcomes are the
            changes, then the reward and the chance of ending.
        low, high: the range of the coordinates in the data, which predictions do not leave.
    """

    basis: FeatureMap
    moving: Flatten
    weights: FloatArray
    offsets: FloatArray
    low: FloatArray
    high: FloatArray

    def successors(self, observations: Batch, chosen: IntArray | None = None) -> Batch:
        """The expected next observation after the `chosen` actions, or else after each action in turn."""
        phi, now = self.basis(observations), self.moving(observations)
        changes = np.tensordot(phi, self.weights[..., :-2], 1) + self.offsets[:, :-2]
        if chosen is None:
            observations = spaces.take(observations, np.arange(len(now)).repeat(len(self.offsets)))
            later = (now[:, np.newaxis] + changes).reshape(-1, now.shape[1])
        else:
            later = now + changes[np.arange(len(now)), chosen]
        return with_coordinates(observations, self.moving, later.clip(self.low, self.high))


def distil(
    model: Model,
    batch: Transitions,
    choices: ActionArray,
    basis: FeatureMap,
    moving: Flatten,
    rng: np.random.Generator,
) -> Dynamics:
    """Regress what the model draws for each action on `basis`."""
    visited = spaces.concatenate([batch.observations, batch.next_observations])
    states = spaces.take(visited, rng.integers(2 * len(batch), size=_DRAWN))
    phi, now, seed = basis(states), moving(states), int(rng.integers(2**63))
    mean, scale = phi.mean(axis=0), spread(phi)
    design = np.column_stack([(phi - mean) / scale, np.ones(_DRAWN)])
    weights, offsets = [], []
    for action in choices:
        step = model(states, action[np.newaxis].repeat(_DRAWN, axis=0), np.random.default_rng(seed))
        outcomes = np.column_stack([moving(step.next_observations) - now, step.mean_rewards, step.terminated])
        coef = _robust_ridge(design, outcomes)
        weights.append(coef[:-1] / scale[:, np.newaxis])
        offsets.append(coef[-1] - mean @ weights[-1])
    points = moving(visited)
    return Dynamics(
        basis, moving, np.stack(weights, axis=1), np.array(offsets), points.min(axis=0), points.max(axis=0)
    )


def _robust_ridge(design: FloatArray, outcomes: FloatArray) -> FloatArray:
    """Ridge regression that discounts rows whose motion is far off the fit, such as hitting a wall."""
    trust, penalty = np.ones(len(design)), _RIDGE * len(design) * np.eye(design.shape[1])
    for _ in range(_ROBUST_PASSES):
        weighted = design.T * trust
        coef = np.linalg.solve(weighted @ design + penalty, weighted @ outcomes)
        errors = (outcomes - design @ coef)[:, :-2]
        usual = 6 * np.median(np.abs(errors), axis=0) + 1e-3 * outcomes[:, :-2].std(axis=0) + 1e-300
        trust = 1 / (1 + ((errors / usual) ** 2).mean(axis=1))
    return np.asarray(coef)
