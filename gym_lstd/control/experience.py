"""A log and the user's settings, with what every kind of policy iteration needs of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.control.actions import Actions
from gym_lstd.control.coverage import Coverage
from gym_lstd.control.dynamics import Dynamics
from gym_lstd.control.policy import Available, LSPIPolicy
from gym_lstd.control.world import Trials, World
from gym_lstd.errors import InvalidInputError
from gym_lstd.features import Compose, FeatureMap, Flatten
from gym_lstd.features.auto import MAX_COORDINATES, table_or_coordinates
from gym_lstd.models import THOROUGH, TabularModel, fit_model
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

_PATIENT = replace(THOROUGH, most_passes=500)  # a small log is cheap to fit well
_EXAMPLES, _MOST_EXAMPLE_ENTRIES = 128, 16_000
_ROWS_PER_PAIR = 10
_EPISODES, _TABULAR_EPISODES, _MOST_TRIAL_ENTRIES = 64, 384, 20_000


@dataclass(eq=False)
class Experience:
    """Transitions and their candidate actions. Costly parts wait until they are needed."""

    batch: Transitions
    gamma: float
    horizon: int | None
    action_grid: ArrayLike | None
    available: Available | None
    pessimistic: bool
    curious: bool
    rng: np.random.Generator

    def __post_init__(self) -> None:
        if self.available and isinstance(self.batch.action_space, Box) and self.action_grid is None:
            raise InvalidInputError("available needs known candidates for Box actions. Pass action_grid too.")
        self.actions = Actions.of(self.batch, self.action_grid)
        self._width = spaces.item_size(self.batch.observations)

    @cached_property
    def ever_tried(self) -> Coverage | None:
        """The actions that the log took anywhere; None if it took all."""
        tried = np.bincount(self.actions.taken, minlength=len(self.actions.choices)) @ self.actions.alike > 0
        return None if tried.all() or self.actions.continuous else Coverage(tried[np.newaxis])

    @cached_property
    def table(self) -> FeatureMap | None:
        """An indicator for each state, if the states are few."""
        batch = self.batch
        whole = [(array == array.round()).all(axis=0).any() for array in spaces.leaves(batch.observations)]
        found = table_or_coordinates(batch) if any(whole) and self._width <= MAX_COORDINATES else None
        if isinstance(found, Compose):  # whole numbers, between which a network could generalise instead
            n_pairs = len(found.names) * len(self.actions.choices)
            return found if self.actions.on_grid and _ROWS_PER_PAIR * n_pairs <= len(batch) else None
        return None if isinstance(found, Flatten) else found

    @cached_property
    def world(self) -> World:
        """A model of the whole log. Only steps far outside it are lost, as `Coverage` limits the actions."""
        log = self.batch
        if isinstance(self.table, Compose):
            # One observation stands for each state, so that entries which do not matter cannot part them.
            visited = spaces.concatenate([log.observations, log.next_observations])
            states = spaces.label_rows(self.table.inner(visited))
            now, later = np.split(np.unique(states, return_index=True)[1][states], 2)
            log = log.replace(
                observations=spaces.take(visited, now), next_observations=spaces.take(visited, later)
            )
        model = (
            TabularModel(log) if self.table and self.actions.on_grid else fit_model(log, self.rng, _PATIENT)
        )
        return World(model, log, pessimistic=False, curious=self.curious)

    def trials(self, world: World | None = None) -> Trials:
        """Episodes on which to compare policies."""
        world = world or self.world
        count = _TABULAR_EPISODES if isinstance(world.model, TabularModel) else _EPISODES
        count = max(min(count, _MOST_TRIAL_ENTRIES // self._width), 16)
        return Trials(world, self.gamma, self.horizon, count, self.rng)

    @cached_property
    def _examples(self) -> Batch:
        count = max(min(_EXAMPLES, _MOST_EXAMPLE_ENTRIES // self._width), 16)
        return spaces.take(
            self.batch.observations, np.linspace(0, len(self.batch) - 1, count, dtype=np.int64)
        )

    def policy(
        self,
        features: FeatureMap,
        weights: FloatArray,
        offsets: FloatArray,
        coverage: Coverage | None,
        dynamics: Dynamics | None = None,
    ) -> LSPIPolicy:
        return LSPIPolicy(
            observation_space=self.batch.observation_space,
            action_space=self.batch.action_space,
            actions=self.actions.choices,
            features=features,
            weights=weights,
            offsets=offsets,
            gamma=self.gamma,
            dynamics=dynamics,
            coverage=coverage,
            available=self.available,
            examples=self._examples,
            needs_masks=self.batch.masks is not None,
            names=self.batch.names,
        )
