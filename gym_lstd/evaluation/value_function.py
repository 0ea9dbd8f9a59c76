"""The answer: what a policy is worth, from which states, and how sure that is."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gym_lstd import spaces, storage
from gym_lstd.checks import FloatArray, as_generator
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.evaluation.findings import Diagnostics
from gym_lstd.evaluation.intervals import Estimate
from gym_lstd.features import FeatureMap
from gym_lstd.features.actions import ActionMoments, Advantage
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.solvers import Curve
from gym_lstd.spaces import Batch, Space
from gym_lstd.storage.schema import stored

_ROWS_AT_ONCE = 4096
_FEATURES_SHOWN = 5


@stored(
    "value_function",
    "features coef intercept bounds gamma observation_space start diagnostics lam residual trace curve "
    "advantage importance examples settings",
)
@dataclass(eq=False, repr=False)
class ValueFunction:
    """`features(observations) @ coef + intercept`, held within `bounds`. Call it on a batch of observations.

    Attributes:
        start: the start value with its uncertainty; None if no start states were known.
        diagnostics: held-out error and coverage.
        lam, residual: lambda and `|b - A theta|_inf`, in standardised units.
        trace: the decay of the eligibility traces.
        curve: the held-out score at each lambda tried; None if there was no search.
        importance: the standard deviation over the data of each feature's term.
        examples: some of the observations that it was fitted on.
        settings: what was evaluated and how, as plain values.
        policy: the target policy, which `q` needs. It is not saved.
    """

    features: FeatureMap
    coef: FloatArray
    intercept: float
    bounds: tuple[float, float]
    gamma: float
    observation_space: Space
    start: Estimate | None
    diagnostics: Diagnostics
    lam: float
    residual: float
    trace: float
    curve: Curve | None
    advantage: Advantage | None
    importance: FloatArray
    examples: Batch
    settings: dict[str, Any]
    policy: Policy | None = field(default=None, compare=False)

    def __call__(self, observations: Any) -> FloatArray:
        """The value of each observation, shape (n,), in the environment's reward units."""
        return self._unbounded(spaces.as_batch(observations, self.observation_space)).clip(*self.bounds)

    def _unbounded(self, batch: Batch) -> FloatArray:
        values = np.empty(spaces.batch_length(batch))
        for first in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            values[rows] = self.features(spaces.take(batch, rows)) @ self.coef + self.intercept
        return values

    def q(self, observations: Any, actions: Any) -> FloatArray:
        """The value of taking each action and then following the target, shape (n,)."""
        if self.advantage is None or self.policy is None:
            raise UnsupportedError(
                "Action values need a target policy and logged data that tries other actions too. Use "
                "estimate_value(target, batch), and pass policy=target when loading its result."
            )
        space, rng = self.advantage.action_space, as_generator(0)
        batch, actions = (
            spaces.as_batch(observations, self.observation_space),
            spaces.as_batch(actions, space, "actions"),
        )
        if spaces.batch_length(actions) != spaces.batch_length(batch):
            raise InvalidInputError("observations and actions differ in length. Pass one action for each.")
        with seeded_global_random(rng):
            moments = ActionMoments.of(self.policy, space, batch, rng)
        return (self._unbounded(batch) + self.advantage(batch, actions, moments)).clip(*self.bounds)

    def save(self, path: storage.FilePath) -> None:
        """Write all but the policy and your own code to exactly `path`, a .npz that `gym_lstd.load` reads."""
        storage.save(self, path)

    def _known_start(self) -> Estimate:
        if self.start is None:
            raise UnsupportedError(
                "The data does not show where episodes start, as happens when its rows are shuffled. "
                "Pass start_states= to estimate_value."
            )
        return self.start

    @property
    def start_value(self) -> float:
        """The mean value of the start states, corrected for the bias of the fit."""
        return self._known_start().value

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for `start_value`; the whole line where the data cannot support one."""
        return self._known_start().interval(level)

    def difference(self, other: "ValueFunction") -> Estimate:
        """This start value less another's, with `.value` and `.interval()`. Shared data is paired."""
        if other.gamma != self.gamma:
            raise InvalidInputError(
                f"The values have discounts {self.gamma} and {other.gamma}. Evaluate both with one gamma."
            )
        return self._known_start() - other._known_start()

    @property
    def deterministic(self) -> bool:
        """Whether the policy's `predict` was asked for its deterministic action."""
        return bool(self.settings["deterministic"])

    @property
    def active_features(self) -> list[tuple[str, float]]:
        """The name and coefficient of each feature in use, the most important first."""
        names, active = self.features.names, np.flatnonzero(self.coef)
        order = active[np.argsort(-self.importance[active], kind="stable")]
        return [(names[column], float(self.coef[column])) for column in order]

    def __repr__(self) -> str:
        active, diagnostics, settings = self.active_features, self.diagnostics, self.settings
        states, actions = diagnostics.state_coverage, diagnostics.action_coverage
        lines = [
            f"Value of {settings['policy']}, gamma {self.gamma:g}, from {settings['n_steps']:,} steps",
            f"  start value      {self.start or 'unknown: pass start_states='}",
            f"  lambda           {self.lam:.3g} (residual {self.residual:.3g}, trace {self.trace:g})",
            f"  Bellman error    {diagnostics.bellman_error:.3g}, held out",
            f"  coverage         {states:.0%} of states, {actions:.0%} of actions",
            f"  active features  {len(active):,} of {len(self.coef):,}",
            *(f"    {coef:+10.3g}  {name}" for name, coef in active[:_FEATURES_SHOWN]),
            *(f"  Caution: {concern}" for concern in diagnostics.concerns),
        ]
        return "\n".join(lines)
