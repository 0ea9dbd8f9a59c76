"""Tasks whose observation is not the whole state, logs with faults, and events too rare to be seen."""

import gymnasium as gym
import numpy as np
import pytest

from gym_lstd import Transitions, collect, estimate_value, evaluate
from gym_lstd.solvers import DantzigLSTD

RANDOM_CARTPOLE = 12.69  # at gamma 0.95, from 200,000 episodes


def assert_right(estimate, truth, widest):
    low, high = estimate.interval(0.99)
    assert low <= truth <= high
    assert 0 < high - low < widest


def plain(batch, rows=slice(None)):
    """The rows as a user's arrays, with nothing but the flags to tell episodes by."""
    return Transitions(*(column[rows] for column in list(batch.columns().values())[:6]))


def one_step(observations, rewards):
    return Transitions(
        observations, np.zeros(len(rewards), int), rewards, observations, np.ones(len(rewards))
    )


@pytest.mark.parametrize("time_limit", [None, 30, 200])
@pytest.mark.parametrize(
    ("rule", "gamma", "truth"),
    [
        (lambda step, rng: (1, step == 100), 0.99, (1 - 0.99**100) / 0.01),
        (lambda step, rng: (step == 20, False), 0.9, 0.9**19),
    ],
)
def test_a_clock_that_the_observation_hides(hidden, rule, gamma, truth, time_limit):
    value = estimate_value(None, hidden(rule, time_limit), gamma)
    assert value.start_value == pytest.approx(truth, rel=1e-3)
    assert_right(value.start, truth, 1.2 * truth)
    assert "paid the same" in value.diagnostics.concerns[0]


def test_what_lies_past_a_logs_time_limit_is_doubted_if_the_clock_is_hidden(hidden):
    log = collect(hidden(lambda step, rng: (rng.normal(0.8**step, 0.05), False), 10), None, 5000, 0)
    value = estimate_value(None, log, 0.95)
    assert_right(value.start, 0.8 / (1 - 0.8 * 0.95), 30)
    assert "extrapolated" in value.diagnostics.concerns[0]


@pytest.mark.parametrize("shown", [lambda x: x[::2], lambda x: np.round(x * [1, 1, 12, 1])])
@pytest.mark.parametrize("logged", [False, True])
def test_cartpole_seen_in_part(shown, logged):
    space = gym.spaces.Box(-99, 99, shown(np.zeros(4)).shape, np.float64)
    env = gym.wrappers.TransformObservation(gym.make("CartPole-v1"), shown, space)
    value = estimate_value(None, collect(env, None, 10_000, 0) if logged else env, 0.95)
    assert_right(value.start, RANDOM_CARTPOLE, 0.9)


def test_lost_rows_are_not_starts():
    kept = np.random.default_rng(0).random(10_000) > 0.05
    log = plain(collect("CartPole-v1", None, 10_000, 0), kept)
    assert_right(estimate_value(None, log, 0.95).start, RANDOM_CARTPOLE, 1.3)
    assert_right(evaluate(None, log).mean_return, 22.25, 8)


def test_the_last_reward_counts_where_its_next_state_is_the_next_episodes(hidden, drift):
    batch = collect(drift(), lambda x: -0.2 * x, 6000, 0)
    columns = list(batch.columns().values())[:6]
    log = Transitions(*columns[:3], np.roll(batch.observations, -1, axis=0), *columns[4:])
    assert evaluate(None, log).mean_return.value == pytest.approx(batch.rewards.sum() / 400)
    assert_right(
        estimate_value(None, log, 0.95).start, drift().unwrapped.value(np.sqrt(4 / 3), 0.2, 0.95), 0.6
    )


@pytest.mark.parametrize("gather", [list, iter])
def test_every_log_of_several_counts(gather, monkeypatch):
    monkeypatch.setattr("gym_lstd.evaluation.reservoir._MOST_ROWS", 50_000)
    logs = [one_step(np.full(30_000, state), np.full(30_000, 2.0**state)) for state in range(3)]
    value = estimate_value(None, gather(logs), 0.9)
    assert value.start_value == pytest.approx(7 / 3)
    assert value([0, 1, 2]) == pytest.approx([1, 2, 4])


def test_a_poor_fit_does_not_spoil_the_interval_of_one_step_episodes():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(40):
        states = rng.normal(size=(100, 1))
        log = one_step(states, states[:, 0] + 0.1 * rng.normal(size=100))
        low, high = estimate_value(None, log, 0.9, features=np.array, solver=DantzigLSTD(0.5)).interval()
        covered += low <= 0 <= high
    assert covered >= 36


def test_a_rare_fall_is_allowed_for_even_if_none_was_seen(hidden):
    env_id = hidden(lambda step, rng: (rng.normal(1, 0.01), step == 3 and rng.random() < 0.03), 50)
    results = [evaluate(None, env_id, 1000, seed) for seed in range(30)]
    assert sum(not any(one.terminated for one in result.episodes) for result in results) > 10
    intervals = [result.mean_return.interval() for result in results]
    assert sum(low <= 50 - 0.03 * 47 <= high for low, high in intervals) >= 28


def test_a_heavy_tail_is_named_and_allowed_for(hidden):
    env_id = hidden(lambda step, rng: (rng.lognormal(0, 3), step == 10))
    results = [evaluate(None, env_id, 2000, seed) for seed in range(30)]
    assert all("heavy a tail" in result.concerns[0] for result in results)
    intervals = [result.mean_return.interval() for result in results]
    assert sum(low <= 10 * np.exp(4.5) <= high for low, high in intervals) >= 27


def test_a_state_that_loops_only_in_the_sample_does_not_stop_gamma_one():
    states, next_states = [0, 1] * 20 + [0, 2], [1, 3] * 20 + [2, 2]
    log = Transitions(states, [0] * 42, [1] * 42, next_states, np.equal(next_states, 3))
    value = estimate_value(None, log, 1)
    assert value([1]) == pytest.approx(1)
    assert_right(value.start, 2, 2)


def test_a_log_gives_the_same_value_on_either_side_of_a_shards_size():
    rng = np.random.default_rng(3)
    x = np.empty((510, 101))
    x[:, 0], actions = rng.normal(size=510), rng.integers(2, size=(510, 100))
    for step in range(100):
        x[:, step + 1] = 0.8 * x[:, step] + 0.6 * actions[:, step] - 0.3 + 0.1 * rng.normal(size=510)
    seen = np.dstack([x, rng.normal(size=(510, 101, 3))])
    log = Transitions(
        seen[:, :-1].reshape(-1, 4),
        actions.ravel(),
        -(x[:, :-1].ravel() ** 2),
        seen[:, 1:].reshape(-1, 4),
        None,
        np.arange(51_000) % 100 == 99,
    )
    value, grid = estimate_value(None, log, 0.9), np.linspace(-1, 1, 5)
    assert_right(value.start, -(1 + 0.9) / (1 - 0.9 * 0.64), 1)
    states = np.column_stack([grid, np.zeros((5, 3))])
    np.testing.assert_allclose(value(states), -(grid**2 + 0.9) / (1 - 0.9 * 0.64), rtol=0.06)
