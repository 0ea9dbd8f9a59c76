"""The first part of a model's score: the target's mean return in imagined episodes."""

from dataclasses import replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting.sample import Starts
from gym_lstd.inference import Estimate
from gym_lstd.models.cross_fit import CrossFit
from gym_lstd.models.imagination import Imagined, imagine
from gym_lstd.policies import Policy

# Imagined steps add noise of their own, which the scores show. These keep it well below the log's.
_STEPS_PER_ROW, _FEWEST_STEPS, _MANY_STEPS = 16, 20_000, 1_600_000
_STEPS_AT_ONCE, _ENTRIES_AT_ONCE = 250_000, 8_000_000
_FEW_STARTS = 32


def imagined_steps(fit: CrossFit) -> tuple[int, int]:
    """How many steps to imagine in all, and how many of them at a time."""
    width = spaces.item_size(fit.log.observations)
    at_once = min(_STEPS_AT_ONCE, _ENTRIES_AT_ONCE // width)
    wanted = min(max(_STEPS_PER_ROW * len(fit.log), _FEWEST_STEPS), _MANY_STEPS, 8 * at_once)
    return max(wanted, len(fit.log)), at_once


def players(fit: CrossFit, starts: Starts, estimand: Estimand) -> tuple[IntArray, IntArray]:
    """Starts, and the model that plays each: one that has not seen it, or all if starts are few."""
    count, n_models = len(starts.units), len(fit.models)
    if estimand.start_states is None and count == fit.log.starts.sum() >= _FEW_STARTS:
        return np.arange(count), fit.folds[fit.log.starts]
    return np.arange(count).repeat(n_models), np.tile(np.arange(n_models), count)


def play(
    fit: CrossFit,
    target: Policy,
    estimand: Estimand,
    starts: Starts,
    most_steps: float,
    rng: np.random.Generator,
) -> tuple[Imagined, tuple[IntArray, IntArray, FloatArray]]:
    """The first block of episodes, and of all blocks each episode's start, model and return."""
    (n_steps, at_once), (places, members) = imagined_steps(fit), players(fit, starts, estimand)
    if fit.log.terminated.all():  # only the target's own draws are then left to average out
        n_steps = max(n_steps // 16, len(places), _FEWEST_STEPS // 2)
    if not target.prefers_batches:
        n_steps = max(n_steps // 2, len(fit.log))
    n_steps = int(min(n_steps, most_steps))
    observations, n_blocks, first = spaces.take(starts.observations, places), -(-n_steps // at_once), None
    played = list[tuple[IntArray, IntArray, FloatArray]]()
    for _ in range(n_blocks):
        begun = sum(len(block[0]) for block in played)
        block = imagine(
            fit.models,
            target,
            observations,
            members,
            estimand.gamma,
            estimand.horizon,
            -(-n_steps // n_blocks),
            rng,
            begun,
        )
        played.append((places[block.origins], block.members, block.returns))
        first = first or block
    assert first is not None
    return first, spaces.concatenate(played)


def first_value(
    starts: Starts, guesses: FloatArray, origins: IntArray, members: IntArray, returns: FloatArray
) -> tuple[Estimate, float]:
    """The mean imagined return, and its variance among the folds' models.

    Starts that were not played count with their `guesses`, corrected by the others.
    """
    excess, counts = returns - guesses[origins], np.bincount(origins, minlength=len(guesses))
    means, played = np.bincount(origins, excess, len(guesses)) / counts.clip(1), counts > 0
    if len(guesses) == 1:
        plain = replace(
            Estimate.exactly(float(returns.mean())), fit_variance=float(returns.var() / len(returns))
        )
    else:
        plain = starts.mean(guesses) + Estimate.of(means[played], starts.units[played])
        plain = replace(plain, freedom=max(len(np.unique(starts.units[played])) - 1, 1))
    by_model = [excess[members == member] for member in np.unique(members)]
    if len(by_model) == 1:
        return plain, 0.0
    spread = np.var([own.mean() for own in by_model], ddof=1) - np.mean(
        [own.var() / len(own) for own in by_model]
    )
    return plain, max(float(spread), 0.0)
