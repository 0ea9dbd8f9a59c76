"""`evaluate` against dynamic programming and the episodes themselves."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import gym_lstd
from gym_lstd import collect, estimate_value, evaluate
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.mdp import TablePolicy

ROUTE = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]


def covers(estimate, truth, level=0.99):
    low, high = estimate.interval(level)
    return np.isfinite(high - low) and low <= truth <= high


def lake_values(horizon, gamma=1.0):
    """The value of ROUTE with each number of steps left, by backward induction."""
    moves, values = gym.make("FrozenLake-v1").unwrapped.P, [np.zeros(16)]
    for _ in range(horizon):
        later = values[-1]
        rows = (moves[state][ROUTE[state]] for state in range(16))
        values.append(
            np.array([sum(p * (r + gamma * later[s] * (not end)) for p, s, r, end in row) for row in rows])
        )
    return np.array(values)


@pytest.mark.parametrize(("horizon", "steps"), [(None, 100), (20, 20), (300, 300)])
def test_the_return_and_the_value_follow_the_horizon(horizon, steps):
    result = evaluate(ROUTE.__getitem__, "FrozenLake-v1", 20_000, horizon=horizon)
    exact = lake_values(steps)
    assert result.horizon == steps
    assert covers(result.mean_return, exact[steps, 0])
    assert result.concerns == []
    for left in 0, 1, 7, steps:
        np.testing.assert_allclose(result.value([0, 9, 14], left), exact[left, [0, 9, 14]], atol=0.08)


@pytest.mark.parametrize("horizon", [20, 300])
def test_a_log_answers_for_horizons_short_of_its_limit_and_past_it(horizon):
    log = collect("FrozenLake-v1", ROUTE.__getitem__, 30_000, 0, env_kwargs={"max_episode_steps": 40})
    assert evaluate(None, log).horizon == 40
    result = evaluate(None, log, horizon=horizon)
    assert covers(result.mean_return, lake_values(horizon)[-1, 0])
    assert covers(estimate_value(None, log, 0.95, horizon=horizon).start, lake_values(horizon, 0.95)[-1, 0])
    if horizon > 40:
        with pytest.raises(UnsupportedError, match="never seen whole"):
            result.cvar(0.1)


def test_a_continuous_value_knows_the_steps_left(drift):
    value = evaluate(lambda x: -0.2 * x, drift(), 4500).value
    grid = np.linspace(-0.6, 0.6, 5)
    for left in 1, 4, 15:
        squares = 0.09 ** np.arange(left)
        exact = -(grid**2) * squares.sum() - 0.09 * (1 - squares).sum() / 0.91
        np.testing.assert_allclose(value(grid, left), exact, atol=0.08)
    with pytest.raises(InvalidInputError, match="from 0 to the horizon, 15"):
        value(grid, 16)


def test_episodes_are_whole_and_replay_from_their_seeds():
    result = evaluate(None, "CartPole-v1", 1000, events={"left": lambda one: one.observations[-1, 2] < 0})
    assert 900 < result.settings["n_steps"] == sum(map(len, result.episodes)) < 1200
    assert all(episode.terminated for episode in result.episodes)
    assert result.average.value == pytest.approx(np.mean([len(one) for one in result.episodes]))
    assert result.events["left"].value == pytest.approx(result.outcomes["left"].mean())
    assert result.quantile(1).value == result.returns.max()
    env, episode = gym.make("CartPole-v1"), result.episodes[-1]
    replayed = [env.reset(seed=episode.seed)[0], *(env.step(action)[0] for action in episode.actions)]
    np.testing.assert_array_equal(replayed, episode.observations)


def test_long_episodes_are_not_dropped(hidden):
    env_id = hidden(lambda step, rng: (1, rng.random() < (0.9 if step == 1 else step == 60)))
    means = [evaluate(None, env_id, 400, seed).mean_return.value for seed in range(60)]
    assert np.mean(means) == pytest.approx(0.9 + 0.1 * 60, rel=0.2)


def test_success_is_picked_up_from_the_last_info(hidden):
    result = evaluate(None, hidden(lambda step, rng: (rng.random() < 0.3, True)), 500)
    assert result.events["is_success"].value == pytest.approx(result.average.value)
    assert covers(result.events["is_success"], 0.3)


def test_a_policy_that_never_ends_needs_a_horizon(hidden):
    env_id = hidden(lambda step, rng: (-1, False))
    with pytest.raises(UnsupportedError, match="Pass horizon="):
        evaluate(None, env_id, 100)
    assert evaluate(None, env_id, 100, horizon=7).mean_return.value == pytest.approx(-7)


def test_precision_stops_once_the_interval_is_narrow_and_keeps_its_coverage(hidden):
    env_id = hidden(lambda step, rng: (rng.exponential(), True))
    results = [evaluate(None, env_id, seed=seed, precision=0.1) for seed in range(20)]
    assert all(np.ptp(result.mean_return.interval()) <= 0.1 for result in results)
    assert sum(covers(result.mean_return, 1, 0.95) for result in results) >= 17
    needed = (2 * stats.norm.ppf(0.975) / 0.1) ** 2
    assert needed < np.mean([result.settings["n_steps"] for result in results]) < 1.5 * needed
    capped = evaluate(None, env_id, 300, precision=0.1)
    assert capped.settings["n_steps"] == 300
    assert "cap of 300 steps" in capped.concerns[-1]


def test_a_result_saves_and_loads_without_secrets(hidden, tmp_path):
    result = evaluate(None, hidden(lambda step, rng: (rng.normal(), False), 5), 300, names=["place"])
    with pytest.warns(UserWarning, match="not saved: token"):
        result.save(tmp_path / "result.npz")
    again = gym_lstd.load(tmp_path / "result.npz")
    assert str(again) == str(result)
    assert again.quantile(0.1).interval() == result.quantile(0.1).interval()
    assert again.value([0], 3) == result.value([0], 3)
    assert (again.episodes[3].seed, again.names) == (result.episodes[3].seed, ("place",))
    np.testing.assert_array_equal(again.episodes[3].rewards, result.episodes[3].rewards)
    assert b"sesame" not in (tmp_path / "result.npz").read_bytes()


def test_options_add_up_as_they_are_paid():
    env = gym.make("FourRooms-v0", options=True)
    policy = TablePolicy(env.unwrapped.model.policy_iteration(0.9).policy)
    result = evaluate(policy, env, 500)
    assert result.average.value == pytest.approx(np.mean([one.total_reward for one in result.episodes]))
    assert result.mean_return.value == pytest.approx(result.average.value, abs=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "at least 1"),
        ({"precision": 0}, "above 0"),
        ({"events": [len]}, "map names to functions"),
        ({"events": {"low": lambda one: one.rewards < 0}}, "'low' gave"),
        ({"names": ["x"]}, "names"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InvalidInputError, match=message):
        evaluate(None, "CartPole-v1", 100, **options)
