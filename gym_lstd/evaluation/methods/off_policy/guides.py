"""The guesses that importance weighting starts from, and the target's chance of each logged action."""

import numpy as np
from gymnasium.spaces import Discrete

from gym_lstd.checks import FloatArray
from gym_lstd.evaluation.methods.off_policy.committee import Assessment, Committee
from gym_lstd.evaluation.methods.off_policy.folds import backed_up
from gym_lstd.evaluation.methods.off_policy.importance import Guide
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.features.actions import ActionMoments, Advantage
from gym_lstd.policies import Policy, sample_actions, seeded_global_random
from gym_lstd.transitions import Transitions

_ROWS_AT_ONCE = 20_000
_DRAWS = 4


def is_columns(target: Policy) -> bool:
    """Whether the target is given by columns of the log, and so is known only for its rows."""
    return bool(getattr(target, "logged_only", False))


def chances(target: Policy, batch: Transitions, rng: np.random.Generator) -> FloatArray:
    """The target's probability of every discrete action in each row."""
    if (at_rows := getattr(target, "at_rows", None)) is not None:
        return np.asarray(at_rows(batch))
    with seeded_global_random(rng):
        return ActionMoments.of(target, batch.action_space, batch.observations, rng, batch.masks).mean


def ratios(target: Policy, log: Transitions, rng: np.random.Generator) -> FloatArray | None:
    """The target's chance of each logged action over the logger's, if the log gives that."""
    if log.action_probabilities is None or not isinstance(log.action_space, Discrete):
        return None
    taken = np.empty(len(log))
    for first in range(0, len(log), _ROWS_AT_ONCE):
        block = log[first : first + _ROWS_AT_ONCE]
        places = np.arange(len(block)), block.actions - log.action_space.start
        taken[first : first + len(block)] = chances(target, block, rng)[places]
    return np.asarray(taken / log.action_probabilities)


def from_models(
    committee: Committee,
    assessment: Assessment,
    target: Policy,
    steps_left: FloatArray,
    rng: np.random.Generator,
) -> Guide:
    """Each row's guesses come from the model that has not seen it."""
    log, gamma = committee.log, assessment.imagined.estimand.gamma
    assert isinstance(log.action_space, Discrete)
    guesses = np.zeros((4, len(log)))
    for fold, value in zip(committee.folds, assessment.values, strict=True):
        batch, left, wanted = fold.batch, steps_left[fold.rows], chances(target, fold.batch, rng)
        draws = [log.action_space.start + sample_actions(wanted, rng) for _ in range(_DRAWS)]
        chosen = [backed_up(fold.model(batch.observations, draw, rng), value, gamma, left) for draw in draws]
        guesses[:, fold.rows] = [
            value(batch.observations, left),
            fold.action_values(value, gamma, left),
            np.mean(chosen, axis=0),
            value(batch.next_observations, left - batch.durations),
        ]
    return Guide(*guesses)


def from_value(
    value: ValueFunction, log: Transitions, target: Policy, steps_left: FloatArray, rng: np.random.Generator
) -> Guide:
    """The guesses of a model-free fit, whose advantages average zero over the target's actions."""

    def left(steps: FloatArray) -> FloatArray | None:
        return None if value.horizon is None else steps.clip(0, value.horizon)

    state, gains = value(log.observations, left(steps_left)), np.zeros(len(log))
    if isinstance(value.advantage, Advantage):
        for first in range(0, len(log), _ROWS_AT_ONCE):
            block = log[first : first + _ROWS_AT_ONCE]
            wanted = chances(target, block, rng)
            moments = ActionMoments(wanted, wanted * (1 - wanted), wanted)
            gains[first : first + len(block)] = value.advantage(block.observations, block.actions, moments)
    return Guide(state, state + gains, state, value(log.next_observations, left(steps_left - log.durations)))
