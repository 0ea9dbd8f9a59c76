"""What to make of a fitted value where no real episode shows the answer.

Such a value is right only if the observation is the whole state and the features are rich enough. Then
its held-out Bellman errors average zero at every time and do not build on each other. Whatever they show
beyond chance is a bias of unknown sign, by which the estimate is bounded.
"""

from dataclasses import replace

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import Fitted
from gym_lstd.evaluation.fitting.sample import Sample
from gym_lstd.evaluation.on_policy.extremes import FEW_EPISODES
from gym_lstd.features import Compose, FeatureMap, OneHot
from gym_lstd.features.encodings import Lookup
from gym_lstd.features.timed import Timed
from gym_lstd.inference import Estimate
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.returns import discounted_sums

_LAST_QUARTER = 0.75
_CHANCE = 2.0  # in variances
_REACH = 2.0  # the errors show a bias only as far as the episodes go, and it may grow as much again
_LIKE_A_MARTINGALE = 1.5


def checked_value(fitted: Fitted, estimand: Estimand, from_step: int) -> tuple[Estimate, float]:
    """The fitted value of states that episodes reach at `from_step`, and the squared bias found."""
    estimate, sample = fitted.value.start, fitted.sample
    assert estimate is not None
    if from_step and (sample.batch.steps >= int(_LAST_QUARTER * from_step)).any():
        return _checked_tail(fitted, estimate, estimand, from_step)
    if (starts := sample.batch.starts).sum() >= FEW_EPISODES:
        bias = _excess(sample, sample.sum_behind(starts / starts.sum()), fitted.errors)
    else:
        bias = _build_up(sample, fitted.errors)
    return estimate.give_or_take(_REACH * bias**0.5), bias


def rough_value(batch: Transitions, estimand: Estimand, from_step: int) -> Estimate:
    """What follows `from_step` if the rewards just before it carry on, give or take its own size."""
    late = batch.steps >= from_step // 2
    steps_to_come = _steps_to_come(batch, late, estimand, from_step)
    rewards = batch.rewards[late]
    return Estimate.exactly(steps_to_come * rewards.mean()).give_or_take(
        steps_to_come * np.abs(rewards).mean()
    )


def _steps_to_come(batch: Transitions, late: BoolArray, estimand: Estimand, from_step: int) -> float:
    """The discounted number of steps after `from_step`, if episodes go on ending as in the `late` rows."""
    horizon = None if estimand.horizon is None else max(estimand.horizon - from_step, 1)
    stopping = max(1 - batch.discounts(estimand.gamma)[late].mean(), 1 / len(batch))
    return float(min(Estimand(estimand.gamma, horizon).discounted_steps(), 1 / stopping))


def _checked_tail(
    fitted: Fitted, estimate: Estimate, estimand: Estimand, from_step: int
) -> tuple[Estimate, float]:
    """Set against the errors just before the cut, and against the rewards there if they were to carry on."""
    sample, batch = fitted.sample, fitted.sample.batch
    half, quarter = (batch.steps >= int(share * from_step) for share in (0.5, _LAST_QUARTER))
    steps_to_come = _steps_to_come(batch, half, estimand, from_step)
    late, latest = (steps_to_come * rows / rows.sum() for rows in (half, quarter))
    bias = max(_excess(sample, weights, fitted.errors) for weights in (late, latest))
    mean = batch.rewards[quarter].mean()
    carried = replace(sample.weighted_sum(latest, batch.rewards - mean), value=steps_to_come * mean)
    gap = max((estimate.value - carried.value) ** 2 - _CHANCE * (estimate - carried).standard_error ** 2, 0)
    trend = 4 * _excess(sample, 2 * (latest - late), batch.rewards)  # it may go on for as long again
    # A table knows exactly which states it has seen followed up. Features may smooth over a slow drift.
    if not _is_table(fitted.value.features) or bias > estimate.standard_error**2:
        bias = max(bias, trend, gap / 4)
    if bias > estimate.standard_error**2:
        estimate = carried
    return estimate.give_or_take(_REACH * bias**0.5), bias


def _is_table(features: FeatureMap) -> bool:
    if isinstance(features, Timed | Compose):
        return _is_table(features.features if isinstance(features, Timed) else features.outer)
    return isinstance(features, OneHot | Lookup)


def _excess(sample: Sample, weights: FloatArray, errors: FloatArray) -> float:
    """The square of a weighted sum, less what chance explains."""
    centred = errors - (weights != 0) @ errors / (np.count_nonzero(weights) or 1)
    chance = sample.weighted_sum(weights, centred).standard_error ** 2
    return max(float(weights @ errors) ** 2 - _CHANCE * chance, 0.0)


def _build_up(sample: Sample, errors: FloatArray) -> float:
    """How much more the errors add up to along a trajectory than unrelated ones would."""
    unrelated = discounted_sums(errors**2, (sample.discounts * sample.batch.continues) ** 2)
    return max(float(np.mean(sample.sum_ahead(errors) ** 2) - _LIKE_A_MARTINGALE * unrelated.mean()), 0.0)
