"""Intervals, diagnostics and refusals."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import gym_lstd
from gym_lstd import Transitions, collect, estimate_value
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.features import Polynomial


def unit_rewards(observations, next_observations, **columns):
    n = len(observations)
    defaults = {"actions": np.zeros(n, int), "rewards": np.ones(n), "terminated": None}
    return Transitions(observations, next_observations=next_observations, **defaults | columns)


@pytest.mark.parametrize("features", ["auto", Polynomial(1, 2)])
def test_intervals_cover_at_their_rate_even_with_poor_features(features):
    env = gym.make("CorruptedChain-v0", n_noise=0)
    policy = env.unwrapped.policy(0.2)
    truth = env.unwrapped.model.values(policy, 0.8).mean()
    values = [estimate_value(policy, env, 0.8, 600, seed, features=features) for seed in range(40)]
    covered = np.array([[low <= truth <= high for low, high in map(v.interval, (0.5, 0.95))] for v in values])
    assert 12 <= covered[:, 0].sum() <= 29
    assert covered[:, 1].sum() >= 35


def test_one_step_episodes_give_students_interval():
    rewards = np.random.default_rng(0).normal(size=50)
    batch = unit_rewards(np.zeros(50, int), np.zeros(50, int), rewards=rewards, terminated=np.ones(50))
    expected = stats.ttest_1samp(rewards, 0).confidence_interval(0.9)
    low, high = estimate_value(None, batch, 0.9).interval(0.9)
    assert low <= expected.low < expected.high <= high < low + 1.1 * np.ptp(expected)


def test_policies_are_ranked_and_shared_data_sharpens_their_difference():
    env = gym.make("CorruptedChain-v0", n_noise=0)
    chain = env.unwrapped
    policies = {"sloppy": chain.policy(0.1), "best": chain.policy()}
    best, sloppy = gym_lstd.compare(policies, collect(env, None, 6000, seed=0), 0.9)
    assert (best.name, best.behind) == ("best", None)
    gap = np.mean(chain.model.values(policies["best"], 0.9) - chain.model.values(policies["sloppy"], 0.9))
    low, high = sloppy.behind.interval()
    assert 0 < low < gap < high
    assert sloppy.behind.standard_error < best.value.start.standard_error / 2
    assert best.value.difference(best.value).interval() == (0, 0)


@pytest.mark.parametrize(
    ("env_id", "behaviour", "target"),
    [
        ("FrozenLake-v1", lambda _: 1, lambda _: 2),
        ("CartPole-v1", lambda _: 0, lambda _: 1),
        ("Pendulum-v1", lambda x: -0.1 * x[2:], lambda x: 1.5 + 0 * x[2:]),
    ],
)
def test_actions_that_the_data_never_tries_give_no_interval(env_id, behaviour, target):
    value = estimate_value(target, collect(env_id, behaviour, 600, seed=0), 0.9)
    assert value.interval() == (-np.inf, np.inf)
    assert "never tries" in str(value)


def test_a_saturating_stochastic_target_is_covered_by_its_own_data():
    rng = np.random.default_rng(0)

    def target(_):
        return (3 * rng.normal(size=6)).clip(-1, 1)

    states = rng.normal(size=301)
    batch = unit_rewards(states[:-1], states[1:], actions=[target(state) for state in states[:-1]])
    assert estimate_value(target, batch, 0.5, features=Polynomial(1)).diagnostics.action_coverage > 0.95


@pytest.mark.parametrize("fuel_cost", [0, 0.1])
def test_a_target_that_goes_where_the_data_never_went_gives_no_interval(fuel_cost):
    batch = collect("MountainCar-v0", None, 3000, seed=0)
    batch = Transitions(**batch.columns() | {"rewards": batch.rewards - fuel_cost * (batch.actions != 1)})
    value = estimate_value(lambda state: 2 * int(state[1] >= 0), batch, 0.99)
    assert value.interval() == (-np.inf, np.inf)
    assert value.diagnostics.blind == (fuel_cost == 0)


def test_starts_far_from_the_data_give_no_interval():
    value = estimate_value(None, "CartPole-v1", 0.9, 600, start_states=[[2, 5, 0, 0], [-2, 5, 0, 0]])
    assert value.interval() == (-np.inf, np.inf)
    assert "never reaches" in str(value)


@pytest.mark.parametrize("step", [1, 0.375])
def test_a_value_that_lies_beyond_the_time_limit_gives_no_interval(step):
    clock = np.tile(np.arange(20), 30) * step
    batch = unit_rewards(clock, clock + step, rewards=clock, truncated=np.tile(np.arange(20) == 19, 30))
    assert estimate_value(None, batch, 0.99).interval() == (-np.inf, np.inf)


def test_values_respect_the_bounds_of_the_rewards():
    value = estimate_value(None, "CartPole-v1", 0.9, 500, features=Polynomial(4))
    far = value(np.random.default_rng(0).normal(size=(200, 4)) * 10)
    assert (far.min(), far.max()) == pytest.approx((1, 10))


@pytest.mark.parametrize("observations", [np.arange(101) % 5, np.linspace(0, 1, 101), np.full(101, 0.5)])
def test_zero_rewards_are_worth_zero(observations):
    batch = unit_rewards(observations[:-1], observations[1:], rewards=np.zeros(100))
    value = estimate_value(None, batch, 0.9)
    # The fit itself must be zero, and not only the bounds that the rewards put on it.
    assert (value.features(observations) @ value.coef + value.intercept).tolist() == [0] * 101
    low, high = value.interval()
    assert low < value.start_value == 0 < high
    assert any("No reward was seen" in concern for concern in value.diagnostics.concerns)


def test_a_seed_gives_the_same_value_and_another_seed_another():
    first, again, other = (estimate_value(None, "CartPole-v1", 0.9, 400, seed) for seed in (1, 1, 2))
    assert first.interval() == again.interval() != other.interval()


def test_observations_as_users_hold_them():
    value = estimate_value(lambda hand: int(hand[0] < 17), "Blackjack-v1", 1, 3000)
    expected = value((np.array([20, 14]), np.array([5, 10]), np.array([0, 0])))
    assert expected[0] > 0.3 > -0.3 > expected[1]
    for held in [(20, 5, False), (14, 10, False)], np.array([[20.0, 5, 0], [14, 10, 0]]):
        np.testing.assert_array_equal(value(held), expected)
    assert value((20, 5, 0)).tolist() == [expected[0]]
    with pytest.raises(InvalidInputError, match="not in Discrete"):
        value([(40, 5, 0)])
    with pytest.raises(UnsupportedError, match="Action values need"):
        value.q([(20, 5, 0)], [0])


def test_dict_observations_that_mix_kinds():
    rng = np.random.default_rng(0)
    states = {"mode": rng.integers(3, size=1501), "x": rng.uniform(-1, 1, (1501, 1))}
    now, later = ({key: part[rows] for key, part in states.items()} for rows in (slice(-1), slice(1, None)))
    batch = Transitions(now, np.zeros(1500), (now["mode"] - 1) * now["x"][:, 0], later, None)
    values = estimate_value(None, batch, 0.5)({"x": [0.5, 0.5, 0.5], "mode": [0, 1, 2]})
    np.testing.assert_allclose(values, [-0.5, 0, 0.5], atol=0.1)


@pytest.mark.parametrize("observations", [np.arange(51) % 2, np.linspace(0, 1, 51)])
def test_gamma_one_without_an_ending_is_refused(observations):
    with pytest.raises(UnsupportedError, match="gamma < 1"):
        estimate_value(None, unit_rewards(observations[:-1], observations[1:]), 1)


def test_large_images_without_a_network_are_refused():
    images = np.zeros((20, 64, 64, 3), np.uint8)
    with pytest.raises(UnsupportedError, match="features= of your own"):
        estimate_value(None, unit_rewards(images, images), 0.9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": None}, "gamma is required"),
        ({"gamma": 1.5}, "from 0 to 1"),
        ({"gamma": np.nan}, "from 0 to 1"),
        ({"n_steps": 3}, "at least 10"),
        ({"features": "rbf"}, "Pass 'auto'"),
        ({"solver": "lstd"}, "Pass an estimator"),
        ({"trace": 2}, "decay from 0 to 1"),
        ({"start_states": [[0, 0]]}, r"shape \(4,\)"),
        ({"start_states": []}, "at least 1"),
        ({"source": []}, "no batches"),
        ({"source": unit_rewards([0, 1], [1, 0]), "n_steps": None}, "only 2 transitions"),
        ({"source": unit_rewards([0, 1], [1, 0])}, "slice logged data"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InvalidInputError, match=message):
        estimate_value(None, **{"source": "CartPole-v1", "gamma": 0.9, "n_steps": 100} | options)
