"""The dictionary behind `features="auto"`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Discrete

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, Seed, as_generator
from gym_lstd.errors import UnsupportedError
from gym_lstd.features.base import Compose, Concatenate, FeatureMap
from gym_lstd.features.encodings import Flatten, Identity, Lookup, OneHot, count_states
from gym_lstd.features.radial import RBF, spread
from gym_lstd.features.screening import relevant_dimensions
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

MAX_COORDINATES = 10_000
_SMALL_TABLE = 5000
_ROWS_PER_LOOKUP = 15
_COARSE_CENTRES = (30, 130)
_FINE_CENTRES = 340
_ROUND_WIDTH, _STRETCHED_WIDTH, _FINE_WIDTH = 2.0, 3.0, 1.5
_EVEN_SHARE = 0.2  # of the mean error, so that no region goes without fine bumps


def auto_features(batch: Transitions, seed: Seed = 0) -> FeatureMap:
    """A table if the states are few; otherwise the coordinates that matter, and bumps of three sizes."""
    found = table_or_coordinates(batch)
    if not isinstance(found, Flatten):
        return found
    bumps = Bumps(found, batch.observations, as_generator(seed))
    return bumps.features(bumps.coarse(), bumps.fine(np.ones(len(batch))))


def table_or_coordinates(batch: Transitions, also_driving: FloatArray | None = None) -> FeatureMap:
    """One indicator for each state if there are few, and otherwise a `Flatten` to put bumps on."""
    space = batch.observation_space
    if isinstance(space, Discrete) or (spaces.is_discrete(space) and count_states(space) <= _SMALL_TABLE):
        return OneHot(space)
    coordinates = screened_coordinates(batch, also_driving)
    points = coordinates(batch.observations)
    if (points != points.round()).any():
        return coordinates
    firsts = np.unique(spaces.label_rows(points), return_index=True)[1]
    if len(firsts) * _ROWS_PER_LOOKUP > len(points):
        return coordinates
    return Compose(coordinates, Lookup(np.unique(points[firsts], axis=0)))


class Bumps:
    """Builds dictionaries on some coordinates: the coordinates themselves, and RBFs placed on the data."""

    def __init__(self, coordinates: FeatureMap, observations: Batch, rng: np.random.Generator) -> None:
        self.coordinates, self.rng = coordinates, rng
        self.points: FloatArray = coordinates(observations)
        self.scale = spread(self.points)

    def coarse(self, metric: FloatArray | None = None) -> RBF:
        """Wide bumps of two sizes, round or stretched by `metric`."""
        width = _ROUND_WIDTH if metric is None else _STRETCHED_WIDTH
        return self._place(self.points, _COARSE_CENTRES, width, metric)

    def fine(self, errors: FloatArray, metric: FloatArray | None = None) -> RBF:
        """Narrow bumps, mostly where the size of some error in each row is large."""
        weights = errors + _EVEN_SHARE * (errors.mean() or 1)
        hard = self.points[self.rng.choice(len(errors), 10 * _FINE_CENTRES, p=weights / weights.sum())]
        return self._place(hard, [max(min(_FINE_CENTRES, len(errors) // 4), 1)], _FINE_WIDTH, metric)

    def few(self, count: int) -> FeatureMap:
        """A small dictionary, with about this many bumps."""
        return self.features(self._place(self.points, (count // 4, count - count // 4), _ROUND_WIDTH, None))

    def features(self, *bumps: RBF) -> FeatureMap:
        return Compose(self.coordinates, Concatenate([Identity(self.coordinates.names), *bumps]))

    def _place(
        self, where: FloatArray, counts: Sequence[int], width: float, metric: FloatArray | None
    ) -> RBF:
        bumps = RBF.from_data(where, counts, width, scale=self.scale, metric=metric, seed=self.rng)
        return replace(bumps, heavy_tails=True)


def screened_coordinates(batch: Transitions, also_driving: FloatArray | None = None) -> Flatten:
    """The flattened observation, less the dimensions that nothing links to the rewards or `also_driving`."""
    whole = Flatten(batch.observation_space)
    if len(whole.names) > MAX_COORDINATES:
        raise UnsupportedError(
            f"features='auto' takes observations of up to {MAX_COORDINATES:,} numbers, and these have "
            f"{len(whole.names):,}. Pass features= of your own, such as a network's embedding of an image."
        )
    points, next_points = whole(batch.observations), whole(batch.next_observations)
    kept = relevant_dimensions(
        points, next_points, np.column_stack([batch.rewards, batch.terminated]), _clues(batch, also_driving)
    )
    return Flatten(batch.observation_space, kept.tolist(), batch.names)


def _clues(batch: Transitions, also_driving: FloatArray | None) -> FloatArray:
    # A dimension may only decide which action pays, and so leave the mean reward alone.
    actions = Flatten(batch.action_space)(batch.actions)
    rewards = (batch.rewards - batch.rewards.mean())[:, np.newaxis]
    return np.hstack(
        [rewards * (actions - actions.mean(axis=0)), *([] if also_driving is None else [also_driving])]
    )
