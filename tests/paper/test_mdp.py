import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gym_lstd.errors import InvalidInputError, SolverError, UnsupportedError
from gym_lstd.mdp import FiniteMDP, TablePolicy


def random_model(seed, n_states=6, n_actions=3):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.ones(n_states), (n_states, n_actions))
    rewards = rng.normal(size=(n_states, n_actions))
    table = [
        [[(moves[s, a, t], t, rewards[s, a], False) for t in range(n_states)] for a in range(n_actions)]
        for s in range(n_states)
    ]
    return FiniteMDP(table), moves, rewards, rng.dirichlet(np.ones(n_actions), n_states)


@given(st.integers(0, 10_000), st.floats(0, 0.95))
def test_values_and_distribution_solve_their_equations(seed, gamma):
    model, moves, rewards, policy = random_model(seed)
    values, q_values = model.values(policy, gamma), model.q_values(policy, gamma)
    np.testing.assert_allclose(q_values, rewards + gamma * moves @ values, atol=1e-10)
    np.testing.assert_allclose(values, (policy * q_values).sum(axis=1), atol=1e-10)
    shares = model.stationary_distribution(policy)
    np.testing.assert_allclose(np.einsum("s,sa,sat->t", shares, policy, moves), shares)
    assert shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_policy_and_value_iteration_agree(env_id, gamma):
    model = FiniteMDP.from_env(gym.make(env_id))
    exact, swept = model.policy_iteration(gamma), model.value_iteration(gamma)
    np.testing.assert_allclose(exact.values, swept.values, atol=1e-7)
    for solution in (exact, swept):
        np.testing.assert_allclose(model.values(solution.policy, gamma), exact.values, atol=1e-7)


def test_known_toy_text_optima():
    cliff = FiniteMDP.from_env(gym.make("CliffWalking-v1"))
    assert cliff.start @ cliff.policy_iteration(1).values == pytest.approx(-13)
    lake = FiniteMDP.from_env(gym.make("FrozenLake-v1"))
    assert lake.policy_iteration(1).values[0] == pytest.approx(14 / 17)


def test_values_and_visits_match_rollouts():
    env = gym.make("FrozenLake-v1", max_episode_steps=-1)
    model = FiniteMDP.from_env(env)
    table = model.policy_iteration(0.95).policy
    actions, returns, visits = table.argmax(axis=1), [], np.zeros(16)
    env.reset(seed=0)
    for _ in range(400):
        state, steps, done = env.reset()[0], 0, False
        while not done:
            visits[state] += 1
            state, reward, done, _, _ = env.step(actions[state])
            steps += 1
        returns.append(reward * 0.95 ** (steps - 1))
    assert model.values(actions, 0.95)[0] == pytest.approx(np.mean(returns), abs=0.03)
    np.testing.assert_allclose(model.stationary_distribution(actions), visits / visits.sum(), atol=0.03)


def test_options_discount_by_their_length_and_may_be_unavailable():
    model = FiniteMDP([[[(1, 1, 0, False, 3)], []], [[(1, 0, 2, True)], [(1, 1, 5, True)]]])
    np.testing.assert_allclose(model.policy_iteration(0.5).values, [5 / 8, 5])
    assert model.q_values([0, 0], 0.5)[0, 1] == -np.inf
    with pytest.raises(InvalidInputError, match="not available"):
        model.values([1, 0], 0.5)


def test_separate_recurrent_classes_are_weighed_by_the_chance_of_entering():
    table = [[[(0.25, 1, 0, False), (0.75, 2, 0, False)]], [[(1, 1, 0, False)]], [[(1, 2, 0, False)]]]
    shares = FiniteMDP(table, start=[1, 0, 0]).stationary_distribution([0, 0, 0])
    np.testing.assert_allclose(shares, [0, 0.25, 0.75])


def test_endless_undiscounted_loops():
    cliff = FiniteMDP.from_env(gym.make("CliffWalking-v1"))
    with pytest.raises(UnsupportedError, match="for ever"):
        cliff.values(lambda state: 0, 1)
    with pytest.raises(SolverError, match="did not settle"):
        FiniteMDP([[[(1, 0, 1, False)]]]).value_iteration(1, max_sweeps=10)
    assert FiniteMDP.from_env(gym.make("FrozenLake-v1")).values([3] * 16, 1)[0] == 0


@pytest.mark.parametrize(
    "table", [[], [[[(0.5, 0, 0, False)]]], [[[(1, 1, 0, False)]]], [[[(1, 0, np.nan, False)]]], [[[(1, 0)]]]]
)
def test_bad_tables_are_refused(table):
    with pytest.raises(InvalidInputError):
        FiniteMDP(table)


@pytest.mark.parametrize("policy", [[0] * 5, [3] * 6, [-1] * 6, np.ones((6, 3)), np.full((6, 3), np.nan)])
def test_bad_policies_are_refused(policy):
    with pytest.raises(InvalidInputError, match="policy"):
        random_model(0)[0].values(policy, 0.9)


def test_environments_without_a_true_table_are_refused():
    fickle = gym.make("Taxi-v4")
    fickle.unwrapped.fickle_passenger = True  # Gymnasium 1.1 has no such argument
    for env in (gym.make("CartPole-v1"), fickle):
        with pytest.raises(UnsupportedError):
            FiniteMDP.from_env(env)


def test_table_policy_samples_its_rows():
    policy = pickle.loads(pickle.dumps(TablePolicy([[0.2, 0, 0.8], [0, 1, 0]], seed=0)))
    actions, _ = policy.predict(np.zeros(5000, dtype=int))
    np.testing.assert_allclose(np.bincount(actions) / 5000, [0.2, 0, 0.8], atol=0.02)
    assert policy(1) == 1
    assert policy.predict([0, 1], deterministic=True)[0].tolist() == [2, 1]
