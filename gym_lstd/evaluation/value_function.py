"""The answer: what a policy is worth, from which states, and how sure that is."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd import explanations, spaces, storage
from gym_lstd.checks import FloatArray, as_generator, as_numbers
from gym_lstd.display import Card, Displayed
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.evaluation.diagnostics import Diagnostics
from gym_lstd.evaluation.state_errors import StateErrors
from gym_lstd.features import FeatureMap
from gym_lstd.features.actions import ActionMoments, Advantage
from gym_lstd.inference import Estimate
from gym_lstd.models.features import LearnedAdvantage
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.solvers import Curve
from gym_lstd.spaces import Batch, Space

_ROWS_AT_ONCE = 4096
_COORDINATES_SHOWN = 5


@dataclass(eq=False, repr=False)
class ValueFunction(Displayed):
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
        horizon: the most steps that count; None for no limit. With one, `features` take pairs
            `(observations, steps_left)`.
        names: of the observation's coordinates, if known.
        errors: what `interval_at` rests on.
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
    advantage: Advantage | LearnedAdvantage | None
    importance: FloatArray
    examples: Batch
    settings: dict[str, object]
    horizon: int | None = None
    names: Sequence[str] | None = None
    errors: StateErrors | None = None
    policy: Policy | None = field(default=None, compare=False)

    def __call__(self, observations: object, steps_left: ArrayLike | None = None) -> FloatArray:
        """The value of each observation, shape (n,), in the environment's reward units.

        Under a horizon, `steps_left` is one number or one for each observation; by default the horizon.
        """
        batch = spaces.as_batch(observations, self.observation_space)
        return self._unbounded(batch, steps_left).clip(*self.bounds)

    def interval_at(
        self, observations: object, level: float = 0.95, steps_left: ArrayLike | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """The low and high ends of an interval for each observation's value; infinite far from the data."""
        if self.errors is None:
            raise UnsupportedError(
                "This value was saved without the errors of single states. Fit it again with estimate_value."
            )
        batch = spaces.as_batch(observations, self.observation_space)
        values, half_widths = self(batch, steps_left), self.errors.half_widths(batch, level)
        return values - half_widths, values + half_widths

    def _unbounded(self, batch: Batch, steps_left: ArrayLike | None) -> FloatArray:
        values = np.empty(spaces.batch_length(batch))
        left = self._steps_left(steps_left, len(values))
        states = batch if left is None else (batch, left)
        for first in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            values[rows] = self.features(spaces.take(states, rows)) @ self.coef + self.intercept
        return values if left is None else values * (left > 0)

    def _steps_left(self, steps_left: ArrayLike | None, count: int) -> FloatArray | None:
        if self.horizon is None:
            if steps_left is not None:
                raise InvalidInputError(
                    "This value has no horizon. Leave out steps_left, or fit with horizon=."
                )
            return None
        left = as_numbers(self.horizon if steps_left is None else steps_left, "steps_left").ravel()
        if len(left) not in (1, count) or not ((left >= 0) & (left <= self.horizon)).all():
            raise InvalidInputError(
                f"steps_left must lie from 0 to the horizon, {self.horizon}. Pass one such number, or one "
                "for each observation."
            )
        return np.resize(left, count).astype(np.float64)

    def q(self, observations: object, actions: object, steps_left: ArrayLike | None = None) -> FloatArray:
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
        values = self._unbounded(batch, steps_left)
        if isinstance(self.advantage, LearnedAdvantage):  # `bounds` are those of the target's own actions
            return values + self.advantage(batch, actions)
        with seeded_global_random(rng):
            moments = ActionMoments.of(self.policy, space, batch, rng)
        return (values + self.advantage(batch, actions, moments)).clip(*self.bounds)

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
        """The mean value of the start states: from real returns if there are any, else from the fit."""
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
        if other.horizon != self.horizon:
            raise InvalidInputError(
                f"The values have horizons {self.horizon} and {other.horizon}. Evaluate both with one."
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

    def dependence(self) -> list[explanations.Dependence]:
        """How much the value depends on each coordinate of the observation, the most important first."""
        return explanations.dependence(self, self.examples, names=self.names, space=self.observation_space)

    def card(self) -> Card:
        diagnostics, settings = self.diagnostics, self.settings
        states, actions = diagnostics.state_coverage, diagnostics.action_coverage
        horizon = "" if self.horizon is None else f", horizon {self.horizon:,}"
        rows = [
            ("start value", str(self.start or "unknown: pass start_states=")),
            ("lambda", f"{self.lam:.3g} (residual {self.residual:.3g}, trace {self.trace:g})"),
            ("Bellman error", f"{diagnostics.bellman_error:.3g}, held out"),
            ("coverage", f"{states:.0%} of states, {actions:.0%} of actions"),
            ("active features", f"{np.count_nonzero(self.coef):,} of {len(self.coef):,}"),
        ]
        if shares := [f"{one.name} ({one.share:.0%})" for one in self.dependence()[:_COORDINATES_SHOWN]]:
            rows.insert(1, ("depends on", ", ".join(shares)))
        policy, n_steps = settings["policy"], settings["n_steps"]
        title = f"Value of {policy}, gamma {self.gamma:g}{horizon}, from {n_steps:,} steps"
        return Card(title, rows, notes=[f"Caution: {concern}" for concern in diagnostics.concerns])
