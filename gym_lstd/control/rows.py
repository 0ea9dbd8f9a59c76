"""The logged rows in terms of state features, for policy iteration on those rows themselves."""

import math
from functools import cached_property

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, Matrix
from gym_lstd.control.coverage import Coverage
from gym_lstd.control.dynamics import Dynamics, distil, is_continuous, with_coordinates
from gym_lstd.control.experience import Experience
from gym_lstd.control.policy import LSPIPolicy, allowed_actions
from gym_lstd.control.scaling import feature_scale
from gym_lstd.errors import UnsupportedError
from gym_lstd.features import FeatureMap, Flatten
from gym_lstd.features.auto import Bumps, screened_coordinates

MOST_DENSE_CODES = 32
_MAX_ENTRIES = 500_000_000
_PROBES = 1000
_MOST_BUMPS, _DYNAMICS_BUMPS = 200, 80


def automatic_bumps(experience: Experience, count: int | None = None) -> FeatureMap:
    """The coordinates and some bumps. They are few, since LSPI solves for many policies."""
    batch = experience.batch
    bumps = Bumps(screened_coordinates(batch), batch.observations, experience.rng)
    return bumps.few(count or min(max(round(1.5 * math.sqrt(bumps.points.size)), 8), _MOST_BUMPS))


class FeatureRows:
    """The features of each row's states, and the actions that may follow it."""

    def __init__(self, experience: Experience, features: FeatureMap) -> None:
        batch, actions = experience.batch, experience.actions
        self.experience, self.features = experience, features
        self.discounts = batch.discounts(experience.gamma)
        self._require_room()
        self.phi, self.next_phi = features(batch.observations), features(batch.next_observations)
        self.is_table = actions.on_grid and _is_table(self.phi) and _is_table(self.next_phi, unseen=True)
        self.coverage = (
            Coverage.of_table(self.phi, actions)
            if self.is_table
            else Coverage.of_regions(self.phi, self.scale, actions, experience.pessimistic, experience.rng)
        )
        # Nothing is chosen after the end, so the user's mask is not asked about terminal states.
        self.allowed = np.ones((len(batch), len(actions.choices)), dtype=np.bool_)
        if len(going := np.flatnonzero(self.discounts)):
            self.allowed[going] = allowed_actions(
                spaces.take(batch.next_observations, going),
                self.next_phi[going],
                n_actions=len(actions.choices),
                coverage=self.coverage,
                available=experience.available,
                masks=None if batch.next_masks is None else batch.next_masks[going],
            )

    def _require_room(self) -> None:
        batch, actions = self.experience.batch, self.experience.actions
        row, n_codes = self.features(spaces.take(batch.observations, slice(1))), actions.codes.shape[1]
        indicated = actions.exact_codes is None and n_codes > MOST_DENSE_CODES
        per_row = row.size * (2 if indicated else 1 + n_codes)  # a sparse row counts what it stores
        if not _is_table(row) and len(batch) * per_row > _MAX_ENTRIES:
            raise UnsupportedError(
                f"{len(batch):,} transitions of {per_row:,} state-action features pass the limit of "
                f"{_MAX_ENTRIES:,} entries. Pass at most {_MAX_ENTRIES // per_row:,} rows, or fewer features."
            )

    def policy(
        self, weights: FloatArray, offsets: FloatArray, dynamics: Dynamics | None = None
    ) -> LSPIPolicy:
        return self.experience.policy(self.features, weights, offsets, self.coverage, dynamics)

    @cached_property
    def scale(self) -> FloatArray:
        batch, rng = self.experience.batch, self.experience.rng
        probes = spaces.take(batch.observations, rng.choice(len(batch), _PROBES))
        if self._moving:
            probes = with_coordinates(probes, self._moving, rng.permuted(self._moving(probes), axis=0))
        return feature_scale(self.phi, self.next_phi, self.features(probes))

    def dynamics(self) -> Dynamics | None:
        """The expected next state, if any coordinate is continuous."""
        if not self._moving:
            return None
        experience = self.experience
        basis, choices = automatic_bumps(experience, _DYNAMICS_BUMPS), experience.actions.choices
        return distil(experience.world.model, experience.batch, choices, basis, self._moving, experience.rng)

    @cached_property
    def _moving(self) -> Flatten | None:
        batch = self.experience.batch
        if spaces.is_discrete(batch.observation_space):
            return None
        coordinates = screened_coordinates(batch)
        columns = np.array(coordinates.columns)[is_continuous(coordinates(batch.observations))]
        return Flatten(batch.observation_space, columns.tolist()) if len(columns) else None


def _is_table(phi: Matrix, unseen: bool = False) -> bool:
    """Whether each row has a single 1 among zeros. That of an `unseen` state may have none."""
    counts = (phi != 0).sum(axis=1)
    return bool(((counts == 1) | (unseen & (counts == 0))).all() and (phi.sum(axis=1) == counts).all())
