"""What a learned policy gains over the logger, allowing for its having been chosen on the same log."""

from dataclasses import replace

import numpy as np

from gym_lstd.control.world import Trials
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import FitOptions
from gym_lstd.evaluation.fitting.sample import Starts, row_units
from gym_lstd.evaluation.measures import Measures
from gym_lstd.evaluation.off_policy import OffPolicyEstimator
from gym_lstd.evaluation.off_policy.model_score import model_score
from gym_lstd.inference import Estimate
from gym_lstd.models.cross_fit import CrossFit
from gym_lstd.policies import Policy
from gym_lstd.transitions import Transitions

_FEWEST_ROWS, _TRIAL_STEPS = 50, 10_000


def gain_estimand(log: Transitions, gamma: float, horizon: int | None) -> Estimand:
    """An episode's return if episodes have a limit. Without one a policy might never stop, so discount."""
    # Rows that are each an episode of their own, though they end nothing, are samples and show no limit.
    limit = horizon or (log.time_limit if log.time_limit != 1 else None)
    return Estimand(horizon=limit) if limit else Estimand(gamma)


def misses_the_goal(log: Transitions) -> bool:
    """Whether no step did better than the usual one, which earns nothing or costs, and nothing else ended."""
    best, usual, ends = log.rewards.max(), np.median(log.rewards), log.terminated.any()
    return bool(not log.rewards.any() or (best == usual < 0 and not ends))


def trial_error(fit: CrossFit, trials: Trials, rng: np.random.Generator, policy: Policy) -> float:
    """The standard error of a policy's return in `trials`. It is large if few rows carry that return."""
    estimand, units = replace(trials.far_sighted, start_states=trials.starts), row_units(fit.log)
    starts = Starts.of(fit.log, units, estimand)
    assert starts is not None
    return model_score(
        fit, policy, estimand, starts, units, np.ones(len(units)), rng, _TRIAL_STEPS
    ).correction.standard_error


def find_gain(policy: Policy, log: Transitions, estimand: Estimand, seed: int) -> Estimate:
    """That which `evaluate` gives, since the policy knows which rows it was learned from."""
    if len(log) < _FEWEST_ROWS or not log.starts.any():
        return Estimate.exactly(0.0).unknown()
    estimator = OffPolicyEstimator(log, FitOptions(progress=False), np.random.default_rng(seed))
    return estimator.answer(policy, estimand, Measures()).gain or Estimate.exactly(0.0).unknown()
