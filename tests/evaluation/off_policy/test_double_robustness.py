"""An estimate is right if either its value or its weights are, and not if both are wrong."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gym_lstd import Transitions
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting.sample import Starts, row_units
from gym_lstd.evaluation.intervals import Estimate
from gym_lstd.evaluation.methods.off_policy import committee, folds
from gym_lstd.evaluation.methods.off_policy.blending import correct
from gym_lstd.evaluation.methods.off_policy.importance import Guide, Weighting
from gym_lstd.models import QUICK, LearnedModel
from gym_lstd.policies import Policy

HORIZON, GAIN = 4, 0.3


class Damp(Policy):
    def act(self, observations, rng, masks=None):
        return -GAIN * observations


def drifting_log(n_episodes, rng):
    """x' = 0.8 x + a + noise from x near 1, paying x + 2 a, under wide random actions."""
    states, actions = [1 + 0.2 * rng.normal(size=n_episodes)], 0.4 * rng.normal(size=(HORIZON, n_episodes))
    for action in actions:
        states.append(0.8 * states[-1] + action + 0.1 * rng.normal(size=n_episodes))
    now, later, actions = (np.ravel(each, order="F") for each in (states[:-1], states[1:], actions))
    ends = np.arange(len(now)) % HORIZON == HORIZON - 1
    return Transitions(now, actions, now + 2 * actions, later, None, ends)


class Generous(LearnedModel):
    """Overpays by an amount that depends on the state and the action."""

    def __call__(self, observations, actions, rng):
        outcome = super().__call__(observations, actions, rng)
        return replace(outcome, mean_rewards=outcome.mean_rewards + observations**2 - actions)


@pytest.mark.parametrize(
    ("model", "right_weights", "is_right"),
    [(Generous, True, True), (LearnedModel, False, True), (Generous, False, False)],
)
def test_a_model_corrected_by_held_out_rows(model, right_weights, is_right, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(committee, "LearnedModel", lambda log, rng, effort: model(log, rng, QUICK))
    if not right_weights:
        monkeypatch.setattr(folds, "balance", lambda weights, *_: rng.random(len(weights)) / len(weights))
    log, estimand = drifting_log(1500, rng), Estimand(horizon=HORIZON)
    units, truth = row_units(log), (1 - 2 * GAIN) * ((0.8 - GAIN) ** np.arange(HORIZON)).sum()
    found = committee.Committee(log, units, rng).assess(
        Damp(), estimand, Starts.of(log, units, estimand), rng
    )
    assert (abs(found.plain.value - truth) > 1) == (model is Generous)
    for estimate in found.start, found.robust:
        assert abs(estimate.value - truth) < 0.3 if is_right else abs(estimate.value - truth) > 1


@pytest.mark.parametrize(("right_values", "right_weights"), [(False, True), (True, False), (False, False)])
def test_importance_weighting(right_values, right_weights):
    # The state is the last action, each step pays state + action, and the target always takes action 1.
    rng, count = np.random.default_rng(0), 6000
    actions = (rng.random((count, 3)) < 0.6).astype(int)
    states, actions = np.pad(actions, ((0, 0), (1, 0)))[:, :-1].ravel(), actions.ravel()
    ends, left = np.tile([0, 0, 1], count), np.tile([3, 2, 1], count)
    log = Transitions(states, actions, states + actions, actions, None, ends)
    value, later = states + 2.0 * left - 1, (actions + 2.0 * left - 3) * (left > 1)
    guide = Guide(value, states + actions + later, value, later)
    if not right_values:
        guide = Guide(*(3 * each for each in vars(guide).values()))
    weighting = Weighting(log, actions / (0.6 if right_weights else 0.8), Estimand(horizon=3))
    low, high = weighting.estimate(guide, row_units(log)).interval()
    assert high - low < 0.8
    assert (low <= 5 <= high) == (right_values or right_weights)
    assert weighting.is_reliable() == right_weights


@given(st.floats(-50, 50), st.floats(0.01, 5), st.floats(0, 4))
def test_what_is_held_back_of_a_correction_is_within_its_noise(size, noise, disagreement):
    estimate, alone, robust = correct(Estimate.exactly(0.0), Estimate.exactly(size, noise**2), disagreement)
    assert (alone.value, robust.value) == (0, size)
    assert abs(estimate.value - size) <= noise
    assert estimate.interval()[0] <= size <= estimate.interval()[1]
