"""LSPI with features that generalise."""

import gymnasium as gym
import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

from gym_lstd import Transitions, collect, estimate_value, load, lspi
from gym_lstd.errors import GymLSTDError, InvalidInputError, UnsupportedError
from gym_lstd.features import Polynomial, TileCoding
from gym_lstd.solvers import LSTD, DantzigLSTD, LassoTD, RidgeLSTD
from gym_lstd_envs.balance_pendulum import BalancePendulumEnv

POINTS = np.linspace(-0.9, 0.9, 19)[:, None]


def line_batch(reward, n=300, choose=None, terminated=False, step=0.1, **spaces):
    """Uniform states on a line, and actions that move left, stay or move right."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, n)
    actions = rng.integers(3, size=n) if choose is None else choose(x, rng)
    following = (x + step * (actions - 1)).clip(-1, 1)
    flags = np.full(n, terminated)
    return Transitions(x[:, None], actions, reward(x, actions), following[:, None], flags, **spaces)


def towards_centre(x, actions):
    return -(x**2)


def falls(policy):
    return collect(gym.make_vec("BalancePendulum-v0", 5), policy, 1000, seed=1).terminated.sum()


@pytest.fixture(scope="module")
def pendulum():
    return collect("BalancePendulum-v0", None, 1500, seed=0)


@pytest.fixture(scope="module")
def balanced(pendulum):
    return lspi(pendulum, 0.95, max_iterations=4, seed=0)


def test_defaults_balance_the_pendulum(balanced):
    assert falls(None) > 50
    assert falls(balanced.policy) == 0
    assert balanced.coding == "imagined"
    assert balanced.history[balanced.best].n_active > 0


def test_given_features_are_tried_with_every_coding(pendulum):
    result = lspi(pendulum, 0.95, features=BalancePendulumEnv.features(), max_iterations=4, seed=0)
    assert {trial.coding for trial in result.trials} == {"shared", "lookahead", "imagined"}
    assert len(result.policy.weights) == len(BalancePendulumEnv.features().names)
    assert falls(result.policy) == 0


def test_plain_lstd_matches_the_textbook_algorithm(pendulum):
    basis = BalancePendulumEnv.features()

    def blocks(observations, actions):
        phi = np.column_stack([np.ones(len(actions)), basis(observations)])
        return (np.eye(3)[actions][:, :, None] * phi[:, None]).reshape(len(phi), -1)

    result = lspi(pendulum, 0.95, features=basis, solver=LSTD(), max_iterations=3, seed=0)
    phi = blocks(pendulum.observations, pendulum.actions)
    for before, after in zip(result.history, result.history[1:], strict=False):
        next_phi = blocks(pendulum.next_observations, before.policy.predict(pendulum.next_observations)[0])
        weights = np.linalg.solve(
            phi.T @ (phi - pendulum.discounts(0.95)[:, None] * next_phi), phi.T @ pendulum.rewards
        )
        q = after.policy.q_values(pendulum.observations)[np.arange(len(phi)), pendulum.actions]
        np.testing.assert_allclose(q, phi @ weights, atol=1e-6)
    assert len(result.history) == 3


def test_a_cycle_is_reported_and_its_better_policy_returned():
    # With so poor a feature, each of two policies makes the other look better.
    rng = np.random.default_rng(6)
    states, actions = np.arange(4).repeat(2), np.tile([0, 1], 4)
    rewards, following, column = rng.normal(size=8), rng.integers(4, size=8), rng.normal(size=4)
    batch = Transitions(states, actions, rewards, following, np.zeros(8))
    result = lspi(batch, 0.9, features=lambda s: column[s], solver=LSTD(), seed=0)

    def exact_value(policy):
        rows = 2 * np.arange(4) + policy.predict(np.arange(4))[0]
        return np.linalg.solve(np.eye(4) - 0.9 * np.eye(4)[following[rows]], rewards[rows]).mean()

    values = [exact_value(each.policy) for each in result.history]
    assert result.status == "cycled"
    assert exact_value(result.policy) == max(values) > min(values)
    assert [each.score for each in result.history] == pytest.approx(values, rel=0.05)


def test_box_actions_recover_the_linear_quadratic_regulator():
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-1, 1, (2, 200, 1))
    box = gym.spaces.Box(-1, 1, (1,))
    batch = Transitions(x, u, -(x**2) - u**2, 0.9 * x + 0.5 * u, np.zeros(200), action_space=box)
    policy = lspi(batch, 0.9, features=Polynomial(1, 2), solver=LSTD(), action_grid=401).policy
    cost = solve_discrete_are(0.9 * 0.9**0.5, 0.5 * 0.9**0.5, 1, 1).item()
    gain = 0.9 * cost * 0.9 * 0.5 / (1 + 0.9 * cost * 0.25)
    actions = policy.predict(POINTS)[0]
    assert actions.dtype == box.dtype
    np.testing.assert_allclose(actions, -gain * POINTS, atol=0.005)
    np.testing.assert_allclose(policy.q_values(POINTS).max(axis=1), -cost * POINTS[:, 0] ** 2, atol=1e-3)
    listed = lspi(batch, 0.9, features=Polynomial(1, 2), solver=LSTD(), action_grid=[-0.5, 0.5]).policy
    assert listed.predict([[-0.9], [0.9]])[0].tolist() == [[0.5], [-0.5]]


def test_the_chain_is_solved_among_noise():
    env = gym.make("CorruptedChain-v0", n_noise=100)
    policy = lspi(collect(env, None, 1000, seed=0), 0.9, max_iterations=4, seed=0).policy
    observations = np.column_stack([np.arange(1, 21), np.random.default_rng(0).normal(size=(20, 100))])
    model = env.unwrapped.model
    achieved = model.values(policy.predict(observations)[0], 0.9)
    assert achieved.mean() > 0.95 * model.policy_iteration(0.9).values.mean()


@pytest.mark.parametrize(
    "options",
    [
        {"solver": RidgeLSTD(), "lookahead": True},
        {"solver": LassoTD(1e-3)},
        {"solver": DantzigLSTD(1e-3), "lookahead": True},
        {"solver": RidgeLSTD(1e-3), "features": TileCoding(-1, 1, 4, 4)},
        {"solver": RidgeLSTD(1e-3), "features": TileCoding(-1, 1, 8, 8), "lookahead": True},
        {"solver": LSTD(), "features": lambda x: np.hstack([x, x, x**2, x**2, 0 * x + 1, 0 * x])},
        {"solver": DantzigLSTD(1e-4), "features": lambda x: np.hstack([x, x, x**2, 1e6 + 1e3 * x**2])},
    ],
)
def test_estimators_and_features_of_all_kinds_head_for_the_centre(options):
    policy = lspi(line_batch(towards_centre), 0.8, max_iterations=4, seed=0, **options).policy
    assert policy.predict([[-0.7], [-0.4], [0.4], [0.7]])[0].tolist() == [2, 2, 0, 0]


def test_with_only_terminal_rows_q_is_the_reward():
    def reward(x, actions):
        return np.sin(2 * x) * (actions - 1) + 0.3 * (actions == 1)

    result = lspi(line_batch(reward, terminated=True), 0.9, seed=0)
    assert (result.status, len(result.history)) == ("converged", 1)
    np.testing.assert_allclose(result.policy.q_values(POINTS), reward(POINTS, np.arange(3)), atol=0.01)


@pytest.mark.parametrize("reward", [0.0, -0.3])
def test_constant_rewards_converge_to_their_sum(reward):
    result = lspi(line_batch(lambda x, actions: np.full(len(x), reward)), 0.9, seed=0)
    assert result.status == "converged"
    np.testing.assert_allclose(result.policy.q_values(POINTS), reward / 0.1, atol=1e-9)


@pytest.mark.parametrize("options", [{"solver": LSTD()}, {"solver": DantzigLSTD(1e-3), "lookahead": True}])
def test_an_action_that_was_never_taken_is_never_chosen(options):
    batch = line_batch(
        towards_centre,
        choose=lambda x, rng: rng.integers(2, size=len(x)),
        action_space=gym.spaces.Discrete(3),
    )
    policy = lspi(batch, 0.8, features=Polynomial(1, 2), pessimistic=False, seed=0, **options).policy
    assert policy.predict([[-0.7], [0.7]])[0].tolist() == [1, 0]
    assert np.isneginf(policy.q_values(POINTS)[:, 2]).all()


def test_an_action_is_not_chosen_where_it_was_never_taken():
    batch = line_batch(towards_centre, 600, lambda x, rng: rng.integers(np.where(x < 0, 2, 3)))
    options = {"features": Polynomial(1, 2), "solver": LSTD(), "seed": 0}
    assert lspi(batch, 0.8, **options).policy.predict([-0.8])[0] == 1
    assert lspi(batch, 0.8, pessimistic=False, **options).policy.predict([-0.8])[0] == 2


def test_composite_observations_give_the_same_policy():
    flat = line_batch(towards_centre)

    def nested(x):
        return {"mode": np.zeros(len(x), int), "place": (x,)}

    batch = Transitions(
        nested(flat.observations), flat.actions, flat.rewards, nested(flat.next_observations), flat.terminated
    )
    options = {"solver": DantzigLSTD(1e-3), "lookahead": True, "max_iterations": 2, "seed": 0}
    policy, plain = lspi(batch, 0.8, **options).policy, lspi(flat, 0.8, **options).policy
    far = POINTS[np.abs(POINTS[:, 0]) > 0.15]
    np.testing.assert_array_equal(policy.predict(nested(far))[0], plain.predict(far)[0])
    assert policy.predict({"mode": 0, "place": ([0.5],)})[0].shape == ()
    assert policy.predict(nested(POINTS[:1]))[0].shape == (1,)


@pytest.mark.parametrize("n", [1, 2, 5])
def test_tiny_batches_give_a_logged_action(n):
    batch = line_batch(towards_centre, n, action_space=gym.spaces.Discrete(3))
    assert lspi(batch, 0.5, max_iterations=2, seed=0).policy.predict([0.0])[0] in batch.actions


def test_a_seed_repeats_and_a_policy_is_saved(tmp_path):
    first, second = (lspi(line_batch(towards_centre, 100), 0.8, max_iterations=1, seed=3) for _ in range(2))
    assert first.trials == second.trials
    second.policy.save(tmp_path / "policy.npz")
    copy = load(tmp_path / "policy.npz")
    np.testing.assert_array_equal(first.policy.q_values(POINTS), copy.q_values(POINTS))
    assert len(copy.features.names) == len(copy.weights)


def test_predict_keeps_the_shape_of_its_input(balanced):
    predict = balanced.policy.predict
    assert predict([0.3, 0.0]) == (2, None)
    assert predict(np.float32([0.3, 0.0]))[0].shape == ()
    assert predict([[0.3, 0.0]])[0].shape == (1,)
    assert predict(np.tile([[0.3, 0.0], [-0.3, 0.0]], (2500, 1)))[0].tolist() == [2, 0] * 2500
    for bad in ([np.nan, 0.0], [0.0, 0.0, 0.0]):
        with pytest.raises(InvalidInputError):
            predict(bad)


class PaysForLeaning(gym.RewardWrapper):
    def reward(self, reward):
        return abs(self.unwrapped._angle)


def test_estimate_value_accepts_the_policy_and_takes_its_gamma(balanced):
    env, returns = PaysForLeaning(gym.make("BalancePendulum-v0", max_episode_steps=120)), np.zeros(30)
    for seed in range(len(returns)):
        observation, _ = env.reset(seed=seed)
        for step in range(120):
            observation, reward, *_ = env.step(balanced.policy.predict(observation)[0])
            returns[seed] += 0.95**step * reward
    value = estimate_value(balanced.policy, env, n_steps=3000, seed=0)
    assert value.gamma == 0.95
    assert value.start_value == pytest.approx(returns.mean(), rel=0.12)


def test_unusual_actions_and_sizes():
    batch = line_batch(towards_centre, 100)
    floats = Transitions(**(batch.columns() | {"actions": (batch.actions - 1) / 2}))
    policy = lspi(floats, 0.8, features=Polynomial(1, 2), solver=LSTD()).policy
    assert policy.predict([[-0.5], [0.5]])[0].tolist() == [0.5, -0.5]
    with pytest.raises(InvalidInputError, match="action_grid"):
        lspi(floats, 0.8, available=np.ones_like)
    with pytest.raises(UnsupportedError, match="Pass at most"):
        lspi(batch, 0.8, features=lambda x: np.broadcast_to(x, (len(x), 2_000_000)))


def test_stable_baselines_evaluates_the_policy(balanced):
    evaluation = pytest.importorskip("stable_baselines3.common.evaluation")
    env = gym.make("BalancePendulum-v0", max_episode_steps=50)
    assert evaluation.evaluate_policy(balanced.policy, env, 2, warn=False) == (0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": None}, "gamma is required"),
        ({"solver": DantzigLSTD}, "estimator instance"),
        ({"damping": 2}, "damping"),
        ({"max_iterations": 0}, "max_iterations"),
        ({"available": [1, 1, 1]}, "available must be a function"),
        ({"action_grid": 5}, "for Box actions"),
        ({"features": "rbf"}, "features"),
        ({"batch": "CartPole-v1"}, "growing_lspi"),
        ({"batch": Transitions([0], [0], [1], [0], [0]), "lookahead": True}, "continuous observations"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(GymLSTDError, match=message):
        lspi(**{"batch": line_batch(towards_centre, 20), "gamma": 0.9, **options})


def test_too_many_actions_are_refused():
    x = np.random.default_rng(0).normal(size=(20, 17))
    with pytest.raises(UnsupportedError, match="action_grid"):
        lspi(Transitions(x, x, x[:, 0], x, np.zeros(20)), 0.9, action_grid=3)
