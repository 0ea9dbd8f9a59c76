"""Taking luck out of the mean return, with terms whose mean is zero whatever the observation hides.

Two kinds qualify if they are fitted on other episodes: a prediction from the start state less its mean over
fresh resets, and an action's value less its mean over the policy's actions (White and Bowling, 2009; Jiang
and Li, 2016). How much of each to subtract is fitted only where the episodes clearly show that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gym_lstd.checks import FloatArray
from gym_lstd.data.runner import Runner
from gym_lstd.evaluation.on_policy.extremes import FEW_EPISODES
from gym_lstd.evaluation.on_policy.forecasts import Forecast, Forecaster
from gym_lstd.evaluation.on_policy.steps import StepWeights
from gym_lstd.evaluation.reservoir import most_rows
from gym_lstd.inference import Estimate
from gym_lstd.policies import seeded_global_random

SEEDS = 2**31 - 2**20  # leaves room for a vector environment's seed + i
_CLEAR_GAIN = 3.0  # in the variances of single episodes; chance gives about -1
_COST_OF_CHOOSING = 12.0  # in the same units
_LEAST_SHARE = 0.01
_WORTH_A_MODEL, _GOOD_ENOUGH = 3.0, 100.0
_MOST_RESETS = 20_000
_RESETS_PER_GAIN = 12
_IMPLAUSIBLE = 4.5  # standard errors


@dataclass(frozen=True, eq=False)
class _Blend:
    """A regression of the scores on some columns, and each episode's slopes from all the others."""

    chosen: list[int]
    slopes: FloatArray
    misses: float

    @classmethod
    def of(cls, scores: FloatArray, columns: FloatArray, chosen: list[int]) -> "_Blend":
        design = np.column_stack([np.ones(len(scores)), columns[:, chosen]])
        inverse = np.linalg.pinv(design, rcond=1e-8)
        leverage = np.einsum("ij,ji->i", design, inverse).clip(0, 1 - 1e-9)
        held_out = (scores - design @ (inverse @ scores)) / (1 - leverage)
        slopes = inverse @ scores - inverse.T * held_out[:, np.newaxis]
        return cls(chosen, slopes[:, 1:], float(held_out @ held_out))

    @classmethod
    def trusting(cls, scores: FloatArray, forecasts: Sequence[Forecast]) -> "_Blend":
        """Slopes not fitted to the scores: each forecast's trust, less the share that is its own error."""
        columns = _columns(forecasts, len(scores))
        signals = (columns.var(axis=0) - [one.wobble for one in forecasts]).clip(0)
        slopes = signals / (columns.var(axis=0) + 1e-300) * [one.trust for one in forecasts]
        chosen = np.flatnonzero(slopes * signals > _LEAST_SHARE * scores.var()).tolist()
        left = scores - columns[:, chosen] @ slopes[chosen]
        return cls(chosen, np.tile(slopes[chosen], (len(scores), 1)), float(len(left) * left.var()))

    @classmethod
    def best(cls, scores: FloatArray, columns: FloatArray) -> "_Blend":
        """Add columns one by one while they clearly help, and point the way that they were fitted to."""
        spread = columns.std(axis=0)
        units = np.where(spread > 1e-9 * np.abs(columns).max(axis=0, initial=0), spread, np.inf)
        standard = (columns - columns.mean(axis=0)) / units
        blend = cls.of(scores, standard, [])
        while others := [j for j in np.flatnonzero(units < np.inf).tolist() if j not in blend.chosen]:
            rivals = [cls.of(scores, standard, [*blend.chosen, j]) for j in others]
            rival = min(rivals, key=lambda one: one.misses if one.slopes[:, -1].mean() > 0 else np.inf)
            if (
                rival.slopes[:, -1].mean() <= 0
                or rival.misses * (1 + _CLEAR_GAIN / len(scores)) >= blend.misses
            ):
                break
            blend = rival
        return replace(blend, slopes=blend.slopes / units[blend.chosen])


def with_controls(
    estimate: Estimate, weights: StepWeights, runner: Runner, rng: np.random.Generator
) -> Estimate:
    """The same estimate with less variance, or as it is if nothing predicts the luck of an episode."""
    count, starts = weights.count, weights.batch.starts
    units = weights.units[starts]
    places = np.searchsorted(estimate.units, units)
    scores = estimate.terms[places] * np.sqrt(count * (count - 1))
    if count < FEW_EPISODES or np.ptp(scores) <= 1e-9 * abs(estimate.value):
        return estimate
    with seeded_global_random(rng, runner.policy.generators()):
        forecaster = Forecaster(weights, scores, runner.policy, rng)
        forecasts = forecaster.quick()
        gains = {
            one: _gain(scores, _Blend.best(scores, _columns([one], count))) for one in forecasts if one.at
        }
        if gains and _WORTH_A_MODEL <= max(gains.values()) < _GOOD_ENOUGH:
            forecasts += forecaster.by_model(guide=max(gains, key=gains.__getitem__))
        blend = _Blend.best(scores, _columns(forecasts, count))
        trusting = _Blend.trusting(scores, forecasts)
        if trusting.misses <= blend.misses * (1 + _COST_OF_CHOOSING / count):
            blend = trusting
        if not blend.chosen:
            return estimate
        chosen = [forecasts[j] for j in blend.chosen]
        n_resets = min(_RESETS_PER_GAIN * _gain(scores, blend) * count, max(_MOST_RESETS, 4 * count))
        means = _true_means(chosen, runner, int(n_resets), rng)

    luck = _columns(chosen, count) - [mean.value for mean in means]
    chance = np.hypot(luck.std(axis=0) / np.sqrt(count), [mean.standard_error for mean in means])
    if (np.abs(luck.mean(axis=0)) > _IMPLAUSIBLE * chance).any():
        return estimate  # resets are unlike the episodes' starts, or the policy's actions unlike those played
    parts = [estimate, Estimate.of((luck * blend.slopes).sum(axis=1), units)]
    parts += [replace(mean, value=0.0) for mean in means]
    sharper = Estimate.combination(parts, [1, -1, *blend.slopes.mean(axis=0).tolist()])
    # Each episode helps to fit the others' forecasts. That ties their errors together, and can add as much
    # variance again as the fits' own error has put in the terms.
    # The forecasts err together, and the folds show only about half of their error.
    wobble = 2 * (np.abs(blend.slopes.mean(axis=0)) @ np.sqrt([one.wobble for one in chosen])) ** 2 / count
    sharper = replace(
        sharper, fit_variance=sharper.fit_variance + min(float(wobble), blend.misses / count**2)
    )
    if sharper.standard_error >= estimate.standard_error:
        return estimate
    return replace(sharper, freedom=count - 1 - len(chosen))


def _columns(forecasts: Sequence[Forecast], count: int) -> FloatArray:
    return np.array([one.held_out for one in forecasts]).reshape(-1, count).T


def _gain(scores: FloatArray, blend: _Blend) -> float:
    """How many times less variance the blend leaves."""
    variation = float(scores @ scores)
    return variation / max(blend.misses, 1e-6 * variation)


def _true_means(
    forecasts: Sequence[Forecast], runner: Runner, n_resets: int, rng: np.random.Generator
) -> list[Estimate]:
    """The mean of each forecast: zero for actions, and for starts that over resets, which cost no steps."""
    if all(one.at is None for one in forecasts):
        return [Estimate.exactly(0.0) for _ in forecasts]
    seeds = rng.integers(SEEDS, size=min(n_resets, most_rows(runner.observation_space)))
    resets = runner.starts(seeds)
    return [Estimate.exactly(0.0) if one.at is None else one.mean_over(resets, seeds) for one in forecasts]
