"""A score is right if either its values or its weights are, and not if both are wrong."""

from dataclasses import replace

import numpy as np
import pytest

from gym_lstd import Transitions
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting.sample import Starts, row_units
from gym_lstd.evaluation.off_policy import model_score
from gym_lstd.evaluation.off_policy.importance import Guide, ImportanceWeights
from gym_lstd.models.cross_fit import cross_fit
from gym_lstd.models.known import Known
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


def score_of(fit, rng):
    estimand, units = Estimand(horizon=HORIZON), row_units(fit.log)
    return model_score.model_score(
        fit, Damp(), estimand, Starts.of(fit.log, units, estimand), units, np.ones(len(units)), rng
    )


@pytest.mark.parametrize(("right_model", "right_weights"), [(False, True), (True, False), (False, False)])
def test_a_model_corrected_by_held_out_rows(right_model, right_weights, monkeypatch):
    rng = np.random.default_rng(0)
    if not right_weights:
        monkeypatch.setattr(model_score, "balanced_weights", lambda *given: given[4] / (4 * given[4].sum()))
    known = Known() if right_model else Known(lambda x, a, _: x + x**2 + a)
    found, truth = (
        score_of(cross_fit(drifting_log(1500, rng), known, rng), rng),
        (1 - 2 * GAIN) * ((0.8 - GAIN) ** np.arange(HORIZON)).sum(),
    )
    assert (abs(found.plain.value - truth) < 0.1) == right_model
    assert (abs(found.start.value - truth) < 0.1) == (right_model or right_weights)


def test_folds_that_differ_by_more_than_the_correction_can_tell_widen_the_interval():
    rng = np.random.default_rng(0)
    log = drifting_log(1500, rng)
    alike, odd = (
        cross_fit(log, known, rng)
        for known in (Known(), Known(lambda x, a, _: x + 2 * a + 5 * (np.abs(a + GAIN * x) < 1e-6)))
    )
    assert score_of(alike, rng).start.standard_error < 0.05
    assert score_of(replace(alike, models=[*alike.models[:3], odd.models[3]]), rng).start.standard_error > 5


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
    weights = ImportanceWeights(log, actions / (0.6 if right_weights else 0.8), Estimand(horizon=3))
    low, high = weights.estimate(guide, row_units(log)).interval()
    assert high - low < 0.8
    assert (low <= 5 <= high) == (right_values or right_weights)
    assert weights.is_reliable() == right_weights
