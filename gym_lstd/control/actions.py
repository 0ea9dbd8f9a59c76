"""The actions that a policy chooses among, and how they are coded as numbers."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray, as_count
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.features import Polynomial
from gym_lstd.features.radial import spread_rows
from gym_lstd.spaces import Batch, Space
from gym_lstd.transitions import Transitions

ActionArray = NDArray[np.float64]
"""Actions, one per row, in the type of their space."""

MAX_ACTIONS = 1000
_MOST_GRIDDED, _SAMPLED = (
    3,
    32,
)  # action dimensions, and the logged actions that stand in for a grid beyond them
_NEARBY = 0.2  # between continuous actions, in half ranges
_LEVELS_BY_DIMENSIONS = {1: 9, 2: 5}


@dataclass(frozen=True, eq=False)
class Actions:
    """The candidate actions, and the logged ones in their terms.

    Attributes:
        choices: the candidates, one per row, as the environment takes them.
        codes: a row of centred numbers per candidate, which say how it differs from the average action.
        taken: the candidate that each transition took, or the nearest.
        exact_codes: the code of each transition's own action, if that may lie between the candidates.
        on_grid: whether every logged action is a candidate.
        alike: (candidates, candidates), whether trying one counts as trying the other.
        continuous: whether a policy may also act between the candidates.
    """

    choices: ActionArray
    codes: FloatArray
    taken: IntArray
    exact_codes: FloatArray | None
    on_grid: bool
    alike: BoolArray
    continuous: bool

    @classmethod
    def of(cls, batch: Transitions, grid: ArrayLike | None = None) -> "Actions":
        choices = candidate_actions(batch.action_space, batch.actions, grid)
        points, logged = _in_half_ranges(choices, choices), _in_half_ranges(batch.actions, choices)
        gaps, taken = KDTree(points).query(logged)
        on_grid, is_box = bool(gaps.max() < 1e-6), isinstance(batch.action_space, Box)
        alike = cdist(points, points, "chebyshev") <= (0 if on_grid else _NEARBY)
        if points.shape[1] > _MOST_GRIDDED and not on_grid:
            alike[:] = True  # in many dimensions no action is near another
        if on_grid and (len(choices) <= _LEVELS_BY_DIMENSIONS[1] or not is_box):
            codes = _contrasts(np.bincount(taken, minlength=len(choices)) > 0)
            return cls(choices, codes, taken, None, on_grid, alike, continuous=False)
        quadratic = Polynomial(points.shape[1], 2)
        terms = quadratic(logged)
        mean, spread = terms.mean(axis=0), np.maximum(terms.std(axis=0), 0.1)
        codes, exact = (quadratic(points) - mean) / spread, (terms - mean) / spread
        continuous = grid is None and not on_grid and choices.dtype.kind == "f"
        return cls(choices, codes, taken, exact, on_grid, alike, continuous)

    @property
    def taken_codes(self) -> FloatArray:
        """The code of the exact action of each transition."""
        return self.codes[self.taken] if self.exact_codes is None else self.exact_codes

    def nearest(self, actions: Batch) -> IntArray:
        """The candidate that is nearest to each action."""
        tree = KDTree(_in_half_ranges(self.choices, self.choices))
        return np.asarray(tree.query(_in_half_ranges(actions, self.choices))[1])


def _in_half_ranges(actions: Batch, choices: ActionArray) -> FloatArray:
    points = choices.reshape(len(choices), -1).astype(np.float64)
    half_range = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0) / 2, 1)
    return np.asarray((np.asarray(actions).reshape(len(actions), -1) - points.mean(axis=0)) / half_range)


def box_range(space: Space, logged: Batch) -> tuple[FloatArray, FloatArray]:
    """The bounds of each action dimension, or of the logged actions where it has none."""
    assert isinstance(space, Box)
    low = np.where(space.bounded_below, space.low, np.asarray(logged).min(axis=0))
    high = np.where(space.bounded_above, space.high, np.asarray(logged).max(axis=0))
    return low.ravel().astype(np.float64), high.ravel().astype(np.float64)


def _contrasts(tried: BoolArray) -> FloatArray:
    """Orthonormal cosines over the tried actions. The first is a trend, which suits ordered actions."""
    count = int(tried.sum())
    codes = np.zeros((len(tried), count - 1))
    codes[tried] = math.sqrt(2) * np.cos(
        np.outer(np.arange(count) + 0.5, np.arange(1, count)) * np.pi / count
    )
    return codes


def candidate_actions(space: Space, logged: Batch, grid: ArrayLike | None) -> ActionArray:
    """Every action of a discrete space, or for a Box a grid, or in many dimensions some logged actions."""
    if isinstance(space, Dict | Tuple):
        raise UnsupportedError(
            f"LSPI cannot choose among the actions of {space}. Wrap the environment so that its actions are "
            "Discrete, MultiDiscrete, MultiBinary or a Box."
        )
    if not isinstance(space, Box):
        if grid is not None:
            raise InvalidInputError(f"action_grid is for Box actions, and these are {space}. Leave it out.")
        starts, counts = (side.ravel().tolist() for side in spaces.discrete_range(space))
        return _product([range(start, start + n) for start, n in zip(starts, counts, strict=True)], space)
    if grid is not None and np.ndim(grid) > 0:
        choices: ActionArray = np.asarray(spaces.as_batch(grid, space, "action_grid"), space.dtype)
        if not 0 < len(choices) <= MAX_ACTIONS or (choices < space.low).any() or (choices > space.high).any():
            raise InvalidInputError(
                f"action_grid must list 1 to {MAX_ACTIONS:,} actions that lie in {space}."
            )
        return choices
    dimensions = math.prod(space.shape)
    levels = _LEVELS_BY_DIMENSIONS.get(dimensions, 3) if grid is None else as_count(grid, "action_grid", 2)
    logged = np.asarray(logged).clip(space.low, space.high)
    distinct: ActionArray = np.unique(logged, axis=0)
    if grid is None and len(distinct) <= min(levels**dimensions, MAX_ACTIONS, len(logged) / 2):
        return distinct.astype(space.dtype)
    if grid is None and dimensions > _MOST_GRIDDED:
        points = _in_half_ranges(distinct, distinct)
        return distinct[spread_rows(points, _SAMPLED, np.random.default_rng(0))].astype(space.dtype)
    lows, highs = box_range(space, logged)
    axes = np.linspace(lows, highs, min(levels, MAX_ACTIONS + 1), axis=1).astype(space.dtype)
    return _product([np.unique(axis) for axis in axes], space)


def _product(axes: list[range] | list[ActionArray], space: Space) -> ActionArray:
    if (count := math.prod(map(len, axes))) > MAX_ACTIONS:
        raise UnsupportedError(
            f"That makes {count:,} actions to compare in every state, past the limit of {MAX_ACTIONS:,}. "
            "For a Box, pass a coarser action_grid or a list of actions; otherwise wrap the environment."
        )
    return np.array(list(itertools.product(*axes)), dtype=space.dtype).reshape(count, *(space.shape or ()))
