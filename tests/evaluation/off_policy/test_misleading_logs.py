"""Logs that mislead a plain model. Each has a true gain in closed form, and needs one mechanism."""

import numpy as np
import pandas as pd
import pytest

import gym_lstd
from benchmarks.off_policy import misleading
from benchmarks.off_policy.misleading import Always, episodes, one_step
from gym_lstd import Transitions, collect, estimate_value, evaluate, read_log
from gym_lstd.errors import InvalidInputError
from gym_lstd.models import history


def assert_right(estimate, truth, widest):
    low, high = estimate.interval(0.99)
    assert low <= truth <= high
    assert 0 < np.ptp(estimate.interval()) < widest


@pytest.mark.parametrize(
    ("case", "widest", "note"),
    [
        (misleading.delayed_effect, 2.5, "earlier actions"),
        (misleading.faint_effect, 1.5, ""),
        (misleading.fixed_length, 1.5, "the step"),
        (misleading.drift, 1.5, "the date"),
        (misleading.hidden_coin, 3, ""),
        (misleading.hidden_dose, 4, ""),
        (misleading.cities, 0.2, ""),
        (misleading.zip_codes, 0.2, ""),
        (misleading.cities_and_a_number, 0.2, ""),
        (misleading.many_items, 2, ""),
        (misleading.drop_out, 7, ""),
        (misleading.little_exploration, 45, ""),
        (misleading.users, 0.6, "user_id"),
        (misleading.learned_from_noise, 6, ""),
    ],
)
def test_the_gain_is_right(case, widest, note):
    log, target, truth = case(np.random.default_rng(1))
    result = evaluate(target, log)
    assert_right(result.gain, truth, widest)
    assert note in str(result.notes)
    assert result.mean_return.value - result.average.value == pytest.approx(result.gain.value)


def test_what_the_logger_never_does_is_unknown():
    log, target, _ = misleading.no_exploration(np.random.default_rng(0))
    result = evaluate(target, log)
    assert result.gain.interval() == (-np.inf, np.inf)
    assert "never tries" in result.concerns[0]


def test_a_little_of_that_is_bounded_apart_from_the_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=8000)
    a = (x > 0.1) & (rng.random(8000) < 0.5)
    gain = evaluate(Always(1), one_step(x, 1 * a, a + rng.uniform(-1, 1, 8000))).gain
    assert gain.standard_error < 0.02
    for worth in 0.5, 2:  # of the action where it was never tried
        assert_right(gain, 0.45 + 0.1 * worth, 0.5)


def test_clusters_can_be_named():
    rng = np.random.default_rng(0)
    shop, a = np.arange(3000) // 100, rng.integers(2, size=3000)
    frame = pd.DataFrame(
        {
            "shop": shop,
            "x": rng.normal(size=3000),
            "action": a,
            "reward": a * rng.normal(size=30)[shop],
            "done": True,
        }
    )
    apart, together = (
        evaluate(Always(1), read_log(frame, observation="x", **roles)) for roles in ({}, {"cluster": "shop"})
    )
    assert together.gain.standard_error > 4 * apart.gain.standard_error
    assert np.ptp(together.quantile(0.5).interval()) > 3 * np.ptp(apart.quantile(0.5).interval())


def test_a_saved_policy_knows_its_log_but_no_other(tmp_path):
    log, policy, _ = misleading.learned_from_noise(np.random.default_rng(0))
    policy.save(tmp_path / "policy.npz")
    loaded = gym_lstd.load(tmp_path / "policy.npz")
    assert_right(evaluate(loaded, log[500:]).gain, 0, 7)
    assert loaded.training.share_of(log[500:]) > 0.9
    assert loaded.training.share_of(misleading.learned_from_noise(np.random.default_rng(1))[0]) == 0
    loaded.training = None
    assert evaluate(loaded, log).gain.interval()[0] > 0


def test_lost_rows_without_an_episode_column():
    rng = np.random.default_rng(0)
    whole = collect(
        "Acrobot-v1", lambda x: rng.integers(3) if rng.random() < 0.4 else 2 * (x[5] > 0), 8000, 0
    )
    kept = rng.random(len(whole)) > 0.03
    log = Transitions(*(column[kept] for column in list(whole.columns().values())[:6]))
    result = evaluate(None, log)
    assert_right(result.mean_return, evaluate(None, whole).mean_return.value, 100)
    assert result.average.value == result.mean_return.value


def test_the_worst_earnings_are_never_negative():
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=450)
    earnings = (rng.random(450) < 0.7) * rng.exponential(6000 + 2000 * a)
    result = evaluate(Always(1), one_step(rng.normal(size=(450, 4)), a, earnings))
    assert result.cvar(0.05).value == result.cvar(0.05).interval()[0] == 0
    assert_right(result.quantile(0.65), 8000 * np.log(2), 5000)


def test_an_event_of_one_step_may_read_the_info():
    rng = np.random.default_rng(0)
    x, a = rng.normal(size=3000), rng.integers(2, size=3000)
    log = one_step(x, a, x + a, extras={"complained": rng.random(3000) < 0.1 + 0.3 * a})
    result = evaluate(Always(1), log, events={"complaint": lambda e: e.infos["complained"].any()})
    assert_right(result.events["complaint"], 0.4, 0.07)


@pytest.mark.parametrize(
    "draw", [lambda rng, shape: rng.integers(3, size=shape), lambda rng, shape: rng.uniform(0, 2, shape)]
)
def test_episodes_of_four_thousand_steps(draw):
    rng = np.random.default_rng(0)
    s, a = draw(rng, (4, 4001)), rng.integers(2, size=(4, 4000))
    log = episodes(s, a, s[:, :-1] + a + rng.normal(size=a.shape))
    assert_right(evaluate(Always(1), log, horizon=4000).mean_return, 8000, 800)


def test_a_known_reward_and_ending_are_used():
    # The walk never passes 6 in the log, where the prize and the end are.
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=(400, 5))
    x = np.pad(a + 0.01 * rng.normal(size=a.shape), ((0, 0), (1, 0))).cumsum(axis=1)
    log = episodes(x, a, -np.ones(a.shape) + 0.01 * rng.normal(size=a.shape))
    known = {
        "known_reward": lambda s, a, later: 10.0 * (later > 5.5) - 1,
        "known_ending": lambda s, a, later: later > 5.5,
    }
    assert evaluate(Always(1), log, horizon=8, **known).mean_return.value == pytest.approx(4, abs=0.1)
    assert estimate_value(Always(1), log, 1, horizon=8).start_value == pytest.approx(-8, abs=0.1)
    with pytest.raises(InvalidInputError, match="known_reward"):
        evaluate(Always(1), log, known_reward=3)


def test_a_history_that_does_not_capture_what_is_hidden_is_a_concern(monkeypatch):
    log, target, _ = misleading.fixed_length(np.random.default_rng(0))

    def wrong_clock(log, rows, *_, **__):
        """It tells the last step, but cannot be predicted."""

        def values(log):
            return log.terminated + 0.0, np.zeros(len(log))

        return [history.Candidate("a clue", values, values(log)[0][rows])]

    monkeypatch.setattr(history, "candidates", wrong_clock)
    result = evaluate(target, log, horizon=20)
    assert "hides part of the state" in str(result.concerns)
    assert result.gain.unsupported[0] > 3 * result.gain.standard_error


def test_a_lasting_hidden_cause_is_read_from_the_loggers_probabilities():
    # The hidden kind of an episode turns the effect of the action round, and the state is the last action.
    rng = np.random.default_rng(0)
    u = np.tile(rng.random((600, 1)) < 0.5, 10)
    a = 1 * (rng.random(u.shape) < np.where(u, 0.85, 0.15))
    s = np.pad(a, ((0, 0), (1, 0)))
    rewards = np.where(u, 2, -2) * s[:, :-1] + 6 * rng.normal(size=a.shape)
    result = evaluate(Always(1), episodes(s, a, rewards, action_probabilities=np.where(a == u, 0.85, 0.15)))
    assert "the logger's probabilities" in str(result.notes)
    assert_right(result.mean_return, 0, 22)


def test_what_the_target_favours_sharpens_importance_weighting():
    # The target knows the right action, which the logged columns do not show.
    rng = np.random.default_rng(0)
    right, a = rng.integers(5, size=(2, 2000))
    columns = {f"p{action}": np.where(right == action, 0.6, 0.1) for action in range(5)}
    log = one_step(
        rng.normal(size=2000), a, a == right, action_probabilities=np.full(2000, 0.2), extras=columns
    )
    assert_right(evaluate(list(columns), log).mean_return, 0.6, 0.02)


def test_your_own_features_may_be_many_for_the_rows():
    rng = np.random.default_rng(0)
    x, a = rng.normal(size=(90, 11, 400)), rng.integers(2, size=(90, 10))
    for step in range(10):
        x[:, step + 1] = 0.6 * x[:, step] + 0.8 * x[:, step + 1]
        x[:, step + 1, 0] += a[:, step]
    log = episodes(x, a, x[:, :-1, 0] - a + rng.normal(size=a.shape))
    assert_right(estimate_value(Always(1), log, 0.8, features=np.array).start, 4 / 0.52 - 5, 2.7)
