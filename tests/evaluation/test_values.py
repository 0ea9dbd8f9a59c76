"""Estimates against dynamic programming and closed forms."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st

import gym_lstd
from benchmarks.off_policy.families import Script, swing_up
from gym_lstd import Transitions, collect, estimate_value
from gym_lstd.features import ChainFeatures, Polynomial, TileCoding
from gym_lstd.mdp import FiniteMDP, TablePolicy
from gym_lstd.solvers import LSTD, DantzigLSTD, RidgeLSTD

GRID = np.linspace(-1.5, 1.5, 13)


def soft_optimal(model, gamma, epsilon):
    return TablePolicy((1 - epsilon) * model.policy_iteration(gamma).policy + epsilon / model.n_actions)


def steer(observation):
    return -0.2 * observation[:1]


def wander(observation):
    return np.random.normal(0, 0.5, 1)  # noqa: NPY002


def rmse(values, truth):
    return np.sqrt(np.mean((values - truth) ** 2))


def assert_start_value(value, truth, half_width):
    low, high = value.interval(0.999)
    assert low <= truth <= high
    assert high - low < 2 * half_width


@pytest.mark.parametrize(
    ("env_id", "epsilon", "tolerance"),
    [("FrozenLake-v1", 0.1, 0.05), ("Taxi-v4", 0, 0.5), ("CliffWalking-v1", 0, 0.01)],
)
@pytest.mark.parametrize("off_policy", [False, True])
def test_toy_text_values_are_recovered(env_id, epsilon, tolerance, off_policy):
    env = gym.make(env_id)
    model = FiniteMDP.from_env(env)
    target = soft_optimal(model, 0.95, epsilon)
    batch = collect(env, soft_optimal(model, 0.95, 0.3) if off_policy else target, 20_000, seed=0)
    value = estimate_value(target if off_policy else None, batch, gamma=0.95)
    truth = model.values(target, 0.95)
    # Off-policy, the interval allows for a step unlike any seen, such as a slip off the cliff.
    assert_start_value(value, model.start @ truth, tolerance + off_policy * np.ptp(batch.rewards) / 200)
    assert value.start_value == pytest.approx(model.start @ truth, abs=tolerance)
    assert rmse(value(batch.observations), truth[batch.observations]) < tolerance * 2
    if off_policy:
        exact = model.q_values(target, 0.95)[batch.observations, batch.actions]
        assert np.abs(value.q(batch.observations, batch.actions) - exact).mean() < tolerance


@pytest.mark.parametrize(("features", "n_steps"), [("auto", 2000), (ChainFeatures(n_noise=300), 400)])
def test_chain_values_are_recovered_despite_the_noise(features, n_steps):
    env = gym.make("CorruptedChain-v0", n_noise=300)
    chain = env.unwrapped
    value = estimate_value(chain.policy(), env, 0.9, n_steps, features=features)
    fresh = np.array([env.reset(seed=seed)[0] for seed in range(200)])
    assert np.mean((value(fresh) - chain.true_values(fresh, 0.9)) ** 2) < 0.3
    assert not any("noise" in name for name, _ in value.active_features[:3])


class Forever(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (2,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(2, np.float32), {}

    def step(self, action):
        return self.np_random.random(2, np.float32), 1.0, False, False, {}


def forever():
    return gym.wrappers.TimeLimit(Forever(), 5)


def in_buffer(batch):
    buffer = gym_lstd.ReplayBuffer(300, batch.observation_space, batch.action_space, ring=True)
    buffer.extend(batch)
    return buffer


@pytest.mark.parametrize(
    "source",
    [
        forever,
        *(lambda mode=mode: SyncVectorEnv([forever] * 3, autoreset_mode=mode) for mode in AutoresetMode),
        lambda: collect(forever(), None, 300, 0),
        lambda: in_buffer(collect(forever(), None, 400, 0)),
        lambda: (collect(forever(), None, 100, seed) for seed in range(3)),
    ],
)
def test_a_time_limit_does_not_end_the_value(source):
    source = source()
    value = estimate_value(lambda _: 0, source, 0.9, 300 if hasattr(source, "step") else None)
    assert value.start_value == pytest.approx(10)
    # The fit itself must be right, and not only the bound that the rewards put on it.
    assert value.features([[0.5, 0.5]]) @ value.coef + value.intercept == pytest.approx(10)


@pytest.mark.parametrize("n_noise", [0, 30])
def test_continuous_value_on_policy(drift, n_noise):
    env = drift(n_noise)
    value = estimate_value(steer, env, 0.8, 3000)
    states = np.column_stack([GRID, np.ones((len(GRID), n_noise))])
    assert rmse(value(states), env.unwrapped.value(GRID, 0.2, 0.8)) < 0.1
    assert_start_value(value, env.unwrapped.value(np.sqrt(4 / 3), 0.2, 0.8), 0.25)
    assert value.diagnostics.concerns == []


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"features": Polynomial(1, 2)},
        {"features": Polynomial(1, 2), "solver": LSTD()},
        {"features": lambda x: np.hstack([x, x**2, x**2, x * 0]), "solver": DantzigLSTD()},
        {"features": Polynomial(1, 4), "solver": RidgeLSTD(), "trace": 0.5},
    ],
)
def test_continuous_values_and_action_values_off_policy(drift, options):
    env = drift()
    value = estimate_value(steer, collect(env, wander, 3000, seed=0), 0.8, **options)
    assert rmse(value(GRID), env.unwrapped.value(GRID, 0.2, 0.8)) < 0.1
    later = np.sqrt((0.5 * GRID + 0.4) ** 2 + 0.3**2)
    exact = -(GRID**2) + 0.8 * env.unwrapped.value(later, 0.2, 0.8)
    assert rmse(value.q(GRID, np.full(len(GRID), 0.4)), exact) < 0.15


def test_a_stochastic_target_pays_for_its_own_noise(drift):
    def shaky(observation):
        return steer(observation) + np.random.normal(0, 0.3, 1)  # noqa: NPY002

    env = drift()
    value = estimate_value(shaky, collect(env, wander, 3000, seed=0), 0.8, features=Polynomial(1, 2))
    assert value([0.0]) == pytest.approx(2 * env.unwrapped.value(0, 0.2, 0.8), abs=0.1)


def test_a_models_own_sampling_noise_is_taken_out_of_the_interval(drift):
    def shaky(observations, deterministic=False):
        return -0.2 * observations + np.random.normal(0, 0.9, observations.shape)  # noqa: NPY002

    env, model = drift(), SimpleNamespace(predict=lambda *args, **kwargs: (shaky(*args), None))
    plain, modelled = (estimate_value(policy, env, 0.8, 3000) for policy in (shaky, model))
    # The noise has ten times the variance of the environment's alone.
    truth = env.unwrapped.value(np.sqrt(4 / 3), 0.2, 0.8) + 9 * env.unwrapped.value(0, 0.2, 0.8)
    assert_start_value(modelled, truth, 0.4)
    assert modelled.start.standard_error < 0.85 * plain.start.standard_error


def test_sparse_features_off_policy(drift):
    env = drift()
    value = estimate_value(steer, collect(env, wander, 4000, seed=0), 0.8, features=TileCoding(-2, 2, 8, 4))
    np.testing.assert_allclose(value(GRID), env.unwrapped.value(GRID, 0.2, 0.8), atol=0.35)


def test_shuffled_rows_need_start_states_and_then_give_the_same_answer(drift):
    batch = collect(drift(), wander, 2000, seed=0)
    order = np.random.default_rng(0).permutation(len(batch))
    shuffled = Transitions(*(column[order] for column in list(batch.columns().values())[:6]))
    options = {"gamma": 0.8, "features": Polynomial(1, 2), "solver": LSTD()}
    scattered = Transitions(*(column[order[:500]] for column in list(batch.columns().values())[:5]))
    with pytest.raises(gym_lstd.errors.UnsupportedError, match="start_states"):
        estimate_value(steer, scattered, **options).interval()
    first, second = (estimate_value(steer, rows, start_states=GRID, **options) for rows in (batch, shuffled))
    np.testing.assert_allclose(first(GRID), second(GRID))
    assert first.interval() == pytest.approx(second.interval(), abs=0.03)


def test_independent_transitions_from_a_chosen_distribution():
    env = gym.make("CorruptedChain-v0", n_noise=5)
    chain = env.unwrapped
    batch = gym_lstd.sample_transitions(env, chain.policy(), np.ones(20), 2000, seed=0)
    value = estimate_value(
        None, batch, 0.9, features=ChainFeatures(n_noise=5), start_states=batch.observations
    )
    truth = chain.true_values(batch.observations, 0.9)
    assert_start_value(value, truth.mean(), 0.8)
    assert rmse(value(batch.observations), truth) < 0.4


@pytest.mark.parametrize("logged", [False, True])
def test_a_long_run_is_streamed_and_all_of_it_counts(drift, logged):
    env = drift()
    source = {"source": collect(env, steer, 60_000, 0)} if logged else {"source": env, "n_steps": 60_000}
    value = estimate_value(steer, gamma=0.8, features=Polynomial(1, 2), **source)
    assert value.settings["n_steps"] == pytest.approx(60_000, abs=100)
    np.testing.assert_allclose(value(GRID), env.unwrapped.value(GRID, 0.2, 0.8), atol=0.015)
    assert_start_value(value, env.unwrapped.value(np.sqrt(4 / 3), 0.2, 0.8), 0.08)


def test_states_that_end_the_episode_are_worth_nothing():
    env = gym.make("FrozenLake-v1")
    model = FiniteMDP.from_env(env)
    policy = soft_optimal(model, 0.9, 0.2)
    value = estimate_value(policy, env, 0.9, 20_000)
    np.testing.assert_allclose(value(np.arange(16)), model.values(policy, 0.9), atol=0.04)


def test_options_are_discounted_by_their_duration():
    env = gym.make("FourRooms-v0", options=True)
    model = env.unwrapped.model
    policy = TablePolicy(model.policy_iteration(0.9).policy)
    assert_start_value(estimate_value(policy, env, 0.9, 3000), model.start @ model.values(policy, 0.9), 0.05)


@settings(max_examples=6)
@given(seed=st.integers(0, 1000), factor=st.sampled_from([1e-9, -3.0, 1e7]))
def test_values_scale_with_the_rewards(seed, factor):
    batch = collect("CartPole-v1", None, 300, seed)
    scaled = Transitions(**batch.columns() | {"rewards": factor * batch.rewards})
    plain, other = (estimate_value(None, rows, 0.9, features=Polynomial(4)) for rows in (batch, scaled))
    np.testing.assert_allclose(other(batch.observations), factor * plain(batch.observations), rtol=1e-5)
    assert other.start_value == pytest.approx(factor * plain.start_value)


@pytest.mark.parametrize("horizon", [None, 30])
def test_a_learned_model_sharpens_the_values_of_single_states(horizon):
    swing = Script(swing_up(0.5), gym.make("Pendulum-v1").action_space)
    envs = gym.make_vec("Pendulum-v1", 200)
    starts = states = envs.reset(seed=10**6)[0]
    truth = np.zeros(200)
    for step in range(horizon or 120):
        states, rewards, *_ = envs.step(swing.act(states, np.random.default_rng(0)))
        truth += 0.95**step * rewards
    blended, linear = (
        gym_lstd.estimate_value(swing, "Pendulum-v1", 0.95, 4000, horizon=horizon, trace=trace)
        for trace in (None, 0.9)
    )
    errors = [np.mean(np.abs(value(starts) - truth)) for value in (blended, linear)]
    assert errors[0] < min(0.7 * errors[1], 0.15 * truth.std())
