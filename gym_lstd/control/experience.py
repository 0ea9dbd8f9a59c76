"""A batch with all that policy iteration needs of it, each part computed once."""

from functools import cached_property

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.control.actions import Actions
from gym_lstd.control.coverage import Coverage
from gym_lstd.control.dictionary import ControlFeatures, feature_scale, is_table
from gym_lstd.control.dynamics import Dynamics, fit_dynamics, is_continuous, with_coordinates
from gym_lstd.control.policy import Available, LSPIPolicy, allowed_actions
from gym_lstd.control.simulator import Simulator
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.features import FeatureMap, Flatten
from gym_lstd.features.auto import resolve_features, screened_coordinates
from gym_lstd.features.base import FeaturesLike
from gym_lstd.features.encodings import Identity
from gym_lstd.transitions import Transitions

_MAX_ENTRIES = 500_000_000
_PROBES = 1000
_EXAMPLES = 16


class Experience:
    """Transitions, their state features and their actions. Costly parts wait until they are needed."""

    def __init__(
        self,
        batch: Transitions,
        gamma: float,
        features: FeaturesLike,
        action_grid: ArrayLike | None,
        available: Available | None,
        pessimistic: bool,
        rng: np.random.Generator,
    ) -> None:
        if available and isinstance(batch.action_space, Box) and action_grid is None:
            raise InvalidInputError("available needs known candidates for Box actions. Pass action_grid too.")
        self.batch, self.gamma, self.available, self._rng = batch, gamma, available, rng
        self._pessimistic = pessimistic
        self.discounts = batch.discounts(gamma)
        self.actions = Actions.of(batch, action_grid)
        self.features: FeatureMap
        automatic = isinstance(features, str) and features == "auto"
        if automatic and not spaces.is_discrete(batch.observation_space):
            self.features = ControlFeatures.from_data(self._coordinates, batch.observations, rng)
        else:
            self.features = resolve_features(features, batch, rng)
        self._require_room()
        self.phi, self.next_phi = self.features(batch.observations), self.features(batch.next_observations)
        self.is_table = self.actions.on_grid and is_table(self.phi) and is_table(self.next_phi)
        self.coverage = (
            Coverage.of_table(self.phi, self.actions)
            if self.is_table
            else Coverage.of_regions(self.phi, self.scale, self.actions, pessimistic, rng)
        )
        # Nothing is chosen after the end, so the user's mask is not asked about terminal states.
        self.allowed = np.ones((len(batch), len(self.actions.choices)), dtype=np.bool_)
        if len(going := np.flatnonzero(self.discounts)):
            following = spaces.take(batch.next_observations, going)
            self.allowed[going] = allowed_actions(
                following, self.next_phi[going], len(self.actions.choices), self.coverage, available
            )

    def _require_room(self) -> None:
        row = self.features(spaces.take(self.batch.observations, slice(1)))
        per_row = row.size * (1 + self.actions.codes.shape[1])  # a sparse row counts what it stores
        if not is_table(row) and len(self.batch) * per_row > _MAX_ENTRIES:
            raise UnsupportedError(
                f"{len(self.batch):,} transitions of {per_row:,} state-action features pass the limit of "
                f"{_MAX_ENTRIES:,} entries. Pass at most {_MAX_ENTRIES // per_row:,} rows, or fewer features."
            )

    def policy(
        self, weights: FloatArray, offsets: FloatArray, dynamics: Dynamics | None = None
    ) -> LSPIPolicy:
        batch = self.batch
        examples = spaces.take(batch.observations, np.linspace(0, len(batch) - 1, _EXAMPLES, dtype=np.int64))
        return LSPIPolicy(
            batch.observation_space,
            batch.action_space,
            self.actions.choices,
            self.features,
            weights,
            offsets,
            self.gamma,
            dynamics,
            self.coverage,
            self.available,
            examples,
        )

    @cached_property
    def scale(self) -> FloatArray:
        rows = self._rng.choice(len(self.batch), _PROBES)
        probes = spaces.take(self.batch.observations, rows)
        if self._moving:
            shuffled = self._rng.permuted(self._moving(probes), axis=0)
            probes = with_coordinates(probes, self._moving, shuffled)
        return feature_scale(self.phi, self.next_phi, self.features(probes))

    @cached_property
    def regression(self) -> tuple[Dynamics, FloatArray] | tuple[None, None]:
        """The dynamics and their outcomes for the logged actions, if any coordinate is continuous."""
        if not self._moving:
            return None, None
        basis = ControlFeatures.from_data(self._coordinates, self.batch.observations, self._rng, True)
        return fit_dynamics(self.batch, self.actions, basis, self._moving, self._rng)

    @cached_property
    def simulator(self) -> Simulator:
        indexed = isinstance(self.batch.observation_space, Discrete)
        labels = Identity(["state"]) if indexed else self._part(~self._continuous)
        dynamics, expected = self.regression
        return Simulator(
            self.batch, self.gamma, self.actions, labels, dynamics, expected, self._pessimistic, self._rng
        )

    @cached_property
    def _coordinates(self) -> Flatten:
        return screened_coordinates(self.batch)

    @cached_property
    def _continuous(self) -> BoolArray:
        return is_continuous(self._coordinates(self.batch.observations))

    @cached_property
    def _moving(self) -> Flatten | None:
        return None if spaces.is_discrete(self.batch.observation_space) else self._part(self._continuous)

    def _part(self, chosen: BoolArray) -> Flatten | None:
        columns: IntArray = np.array(self._coordinates.columns)[chosen]
        return Flatten(self.batch.observation_space, columns.tolist()) if len(columns) else None
