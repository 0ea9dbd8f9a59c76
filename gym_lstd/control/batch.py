"""Least-squares policy iteration on a fixed batch."""

from numpy.typing import ArrayLike

from gym_lstd.checks import Seed, as_gamma, as_generator
from gym_lstd.control.learner import Learner
from gym_lstd.control.policy import Available
from gym_lstd.control.result import LSPIResult
from gym_lstd.data.inputs import SourceLike, resolve
from gym_lstd.errors import InvalidInputError
from gym_lstd.evaluation.estimand import checked_horizon
from gym_lstd.features.base import FeaturesLike
from gym_lstd.solvers import Estimator
from gym_lstd.transitions import Transitions


def lspi(
    batch: SourceLike,
    gamma: float | None = None,
    *,
    horizon: int | None = None,
    features: FeaturesLike = "auto",
    solver: Estimator | None = None,
    action_grid: ArrayLike | None = None,
    available: Available | None = None,
    lookahead: bool | None = None,
    damping: float | None = None,
    pessimistic: bool = True,
    max_iterations: int = 20,
    seed: Seed = None,
    progress: bool | None = None,
) -> LSPIResult:
    """Learn a policy from logged transitions by LSPI (Lagoudakis and Parr, 2003).

    By default it begins with the logger's likeliest action, and improves on it with transitions that a model
    of the log imagines. With few states, a `lam` or `lookahead`, it iterates on the logged rows. Given
    `features`, it tries both. Print the result to see its `gain` over the logger, and any `concerns`.

    Args:
        batch: `Transitions`, a replay buffer or a Minari dataset.
        horizon: the steps of an episode that count, by default the log's time limit. Iterates and the gain
            are measured over them. If given, it caps `gamma` at `1 - 1 / horizon`, which is then the default.
        features: "auto", a feature map, or a function of a batch of observations. They describe the state.
        solver: an estimator, by default `DantzigLSTD()`. Without a `lam`, lambda is chosen from the data.
        action_grid: for Box actions, the number of levels per dimension, or a list of actions.
        available: a function from a batch of observations to flags of shape (n, actions).
        lookahead: on the logged rows, read the features at each action's expected next state. By default
            both ways are tried when lambda is searched for, and it is off otherwise.
        damping: the share of each next value that is held at its previous estimate; by default 0.02 in a
            model, 0.15 on the logged rows, and 0 without regularisation.
        pessimistic: keep to states and actions like the log's, and hold out a sixth of the episodes to
            measure the gain on. An action that was never tried at all is avoided either way.
    """
    learner = Learner(
        gamma=planning_gamma(gamma, horizon),
        horizon=checked_horizon(horizon),
        features=features,
        solver=solver,
        action_grid=action_grid,
        available=available,
        lookahead=lookahead,
        damping=damping,
        pessimistic=pessimistic,
        max_iterations=max_iterations,
        progress=progress,
    )
    _, log = resolve(None, batch)
    if not isinstance(log, Transitions):
        raise InvalidInputError(
            "lspi learns from logged transitions. Pass gym_lstd.collect(env), or call growing_lspi(env)."
        )
    return learner.fit(log, as_generator(seed))


def planning_gamma(gamma: float | None, horizon: int | None) -> float:
    """The discount of a policy that has no clock, and looks no farther ahead than the horizon."""
    if (steps := checked_horizon(horizon)) is None:
        return as_gamma(gamma)
    return min(1.0 if gamma is None else as_gamma(gamma), 1 - 1 / steps)
