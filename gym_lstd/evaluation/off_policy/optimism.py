"""A policy that was learned from a log looks too good on it."""

from dataclasses import replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.off_policy.methods import Result
from gym_lstd.inference import Estimate, units_of
from gym_lstd.models import fit_model
from gym_lstd.models.imagination import imagine
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.folds import deal
from gym_lstd.transitions.training import Learn, Training

_SPLITS, _TABLE_SPLITS = 3, 6  # a table is quick to learn again
_MOST_STARTS, _IMAGINED_STEPS = 300, 50_000
_FEWEST_ROWS = 50


def less_optimism(
    result: Result, training: Training, log: Transitions, estimand: Estimand, rng: np.random.Generator
) -> Result:
    """By as much as learning again on halves of the log shows, if the policy was learned from it."""
    if result.start is None or not result.start.is_known or not (share := training.share_of(log)):
        return result
    if training.learn is None or len(log) < _FEWEST_ROWS or not log.starts.any():
        return replace(result, start=result.start.unknown())
    count = _TABLE_SPLITS if spaces.is_discrete(log.observation_space) else _SPLITS
    draws = share * np.array([_optimism_of_halves(log, estimand, training.learn, rng) for _ in range(count)])
    # On twice the rows it is half as much where actions differ clearly, and as much where some stay rare.
    usual = max(float(draws.mean()), 0.0)
    # This policy's is one more draw, and not their mean.
    terms = (draws - draws.mean()) / np.sqrt(count)
    optimism = Estimate.of_terms(0.75 * usual, terms, units_of(draws, count=count)).give_or_take(usual / 4)
    return replace(result, start=result.start - optimism, episode_weights=None)


def _optimism_of_halves(
    log: Transitions, estimand: Estimand, learn: Learn, rng: np.random.Generator
) -> float:
    """How much better the policy of a random half looks in its own model than in the other half's."""
    parts = deal(log, 2, rng)
    halves = [log[parts == part] for part in range(2)]
    models = [fit_model(half, rng) for half in halves]
    starts = spaces.take(log.observations, rng.permutation(np.flatnonzero(log.starts))[:_MOST_STARTS])
    members, gaps = np.zeros(spaces.batch_length(starts), np.int64), []
    for half, order in zip(halves, (models, models[::-1]), strict=True):
        policy = learn(half)
        own, other = (
            imagine(
                [model], policy, starts, members, estimand.gamma, estimand.horizon, _IMAGINED_STEPS, rng
            ).returns.mean()
            for model in order
        )
        gaps.append(own - other)
    return float(np.mean(gaps))
