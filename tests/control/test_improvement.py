"""Improving on a logger, knowing by how much, and shipping the policy."""

import pickle
import runpy
from functools import reduce

import gymnasium as gym
import numpy as np
import pytest

from gym_lstd import Transitions, collect, growing_lspi, load, lspi
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.features import Polynomial
from gym_lstd.mdp import FiniteMDP, TablePolicy
from gym_lstd.solvers import LSTD, RidgeLSTD

STEPS = 10


def drift(choose, push, dimensions, n_episodes=150, seed=0, **description):
    """A point that actions push about, and that pays its squared distance from the origin."""
    rng = np.random.default_rng(seed)
    x, steps = rng.uniform(-1, 1, (n_episodes, dimensions)), []
    for step in range(STEPS):
        actions = choose(x, rng)
        later = x + push(actions)
        steps.append((x, actions, -(later**2).sum(axis=1), later, np.full(n_episodes, step == STEPS - 1)))
        x = later
    *columns, cut = (np.concatenate(np.stack(column, axis=1)) for column in zip(*steps, strict=True))
    return Transitions(*columns, None, cut, time_limit=STEPS, **description)


def timid(x, rng):
    return (-0.3 * x + 0.3 * rng.standard_normal(x.shape)).clip(-1, 1)


def six_dimensional(choose, **options):
    return drift(choose, lambda a: 0.3 * a, 6, action_space=gym.spaces.Box(-1, 1, (6,)), **options)


def along_a_line(n_actions, **options):
    """The second coordinate is neither moved nor paid for."""
    pushes = np.random.default_rng(1).permutation(np.linspace(-0.3, 0.3, n_actions))
    log = drift(lambda x, rng: rng.integers(n_actions, size=len(x)), lambda a: pushes[a, None], 1, **options)
    idle = np.random.default_rng(2).normal(size=(log.n_episodes, 1)).repeat(STEPS, axis=0)
    now, later = (np.hstack([x, idle]) for x in (log.observations, log.next_observations))
    wider = {"observations": now, "next_observations": later, "observation_space": None}
    return log.replace(**wider, names=["place", "idle"]), pushes


@pytest.fixture(scope="module")
def steered():
    return lspi(six_dimensional(timid), horizon=STEPS, max_iterations=6, seed=0)


@pytest.fixture(scope="module")
def masked():
    log, pushes = along_a_line(3)
    masks = np.ones((len(log), 3), bool)
    return lspi(log.replace(masks=masks), 0.8, max_iterations=4, seed=0), pushes


@pytest.fixture(scope="module")
def lake():
    return lspi(collect("FrozenLake-v1", None, 5000, seed=0), 0.95, seed=0)


def test_six_action_dimensions_improve_by_about_the_gain_claimed(steered):
    def mean_return(choose):
        return six_dimensional(choose, n_episodes=3000, seed=1).rewards.sum() / 3000

    ours = mean_return(lambda x, rng: steered.policy.predict(x)[0])
    assert ours > 0.5 * mean_return(lambda x, rng: -0.3 * x)
    low, high = steered.gain.interval(0.99)
    assert 0 < low < ours - mean_return(timid) < high
    assert (steered.concerns, steered.horizon, steered.policy.gamma) == ([], STEPS, 0.9)


def test_the_first_iterate_is_the_loggers_likeliest_action(steered):
    x = np.random.default_rng(3).uniform(-0.8, 0.8, (200, 6))
    actions = steered.history[0].policy.predict(x)[0]
    assert np.polyfit(x.ravel(), actions.ravel(), 1) == pytest.approx([-0.3, 0], abs=0.08)


def test_a_result_pickles_with_its_gain(steered):
    assert pickle.loads(pickle.dumps(steered)).gain.interval() == steered.gain.interval()


@pytest.mark.parametrize("states", ["few", "continuous"])
def test_no_gain_is_claimed_where_rewards_are_noise(states):
    rng, n = np.random.default_rng(0), 2000
    path = rng.integers(30, size=n + 1) if states == "few" else rng.normal(size=(n + 1, 3))
    cut = np.arange(1, n + 1) % STEPS == 0
    log = Transitions(path[:-1], rng.integers(4, size=n), rng.normal(size=n), path[1:], None, cut)
    result = lspi(log, horizon=STEPS, max_iterations=3, seed=0)
    low, high = result.gain.interval()
    assert low < 0 < high
    assert "No gain over the logger can be shown" in repr(result)


def test_a_table_keeps_the_loggers_action_against_a_lucky_rare_one():
    rewards = [*np.tile([-1.0, 1.0], 50), -0.7, 1.3]
    log = Transitions([0] * 102, [0] * 100 + [1] * 2, rewards, [0] * 102, [1] * 102)
    assert lspi(log, 0.9).policy.predict(0)[0] == 0
    assert lspi(log, 0.9, pessimistic=False).policy.predict(0)[0] == 1


def test_a_log_without_the_goal_is_named(lake):
    log = collect("CliffWalking-v1", None, 300, seed=0)
    assert not log.terminated.any()
    assert "never shows a goal" in lspi(log, 0.9, seed=0).concerns[0]
    assert lake.goal_seen


def test_a_horizon_makes_a_far_reward_worthless():
    # Staying pays 1. Leaving pays nothing now, and then 3 for ever.
    log = Transitions([0, 0, 1], [0, 1, 0], [1.0, 0.0, 3.0], [0, 1, 1], [0, 0, 0])
    assert [lspi(log, 0.9, horizon=steps).policy.predict(0)[0] for steps in (1, 20)] == [0, 1]
    with pytest.raises(InvalidInputError, match="horizon"):
        lspi(log, horizon=0)


def test_logged_masks_limit_what_follows():
    # In state 1 the action that pays 10 is legal only when the episode begins there.
    masks, next_masks = [[1, 1], [1, 1], [1, 1]], [[1, 0], [1, 1], [1, 1]]
    log = Transitions(
        [0, 1, 1], [0, 0, 1], [0.0, 1.0, 10.0], [1, 1, 1], [0, 1, 1], masks=masks, next_masks=next_masks
    )
    assert lspi(log, 0.5).policy.q_values(0)[0, 0] == pytest.approx(0.5)


def test_a_policy_heeds_masks_and_names_what_it_depends_on(masked):
    result, pushes = masked
    policy, left = result.policy, pushes.argmin()
    assert policy.needs_masks
    assert policy.predict([0.8, 0.0])[0] == left
    assert pushes[policy.predict([0.8, 0.0], action_masks=np.arange(3) != left)[0]] == 0
    assert policy.reliance()["place"] > 0.8
    assert "depends on place" in repr(policy)


@pytest.mark.parametrize("options", [{}, {"features": Polynomial(2, 2), "solver": RidgeLSTD(1e-6)}])
def test_many_actions(options):
    log, pushes = along_a_line(60, n_episodes=400)
    policy = lspi(log, 0.8, max_iterations=5, seed=0, **options).policy
    assert (pushes[policy.predict([[-0.8, 0], [0.8, 0]])[0]] * [1, -1] > 0.15).all()


def test_saved_and_exported_policies_act_alike(steered, masked, lake, tmp_path):
    chain = lspi(collect(gym.make("CorruptedChain-v0", n_noise=3), None, 1000, seed=0), 0.9, seed=0)
    for result in (steered, masked[0], lake, chain):
        policy, observations = result.policy, result.policy.examples
        policy.save(tmp_path / "policy.npz")
        policy.export(module := tmp_path / "policy.py")
        actions = policy.predict(observations)[0]
        np.testing.assert_array_equal(load(tmp_path / "policy.npz").predict(observations)[0], actions)
        np.testing.assert_allclose(runpy.run_path(module)["act"](observations), actions, atol=1e-6)
        assert [line for line in module.read_text().splitlines() if "import" in line] == [
            "import numpy as np"
        ]
    own = lspi(along_a_line(3)[0], 0.8, features=Polynomial(2, 2), solver=LSTD()).policy
    with pytest.raises(UnsupportedError, match="Use save"):
        own.export(module)


def test_a_rounds_return_counts_whole_episodes_only():
    env = gym.make_vec("CliffWalking-v1", 3, max_episode_steps=7, wrappers=[_pay_one])
    history = growing_lspi(env, 0.9, 60, steps_per_round=30, seed=0).history
    assert [each.mean_return for each in history] == [7, 7]


def _pay_one(env):
    return gym.wrappers.TransformReward(env, lambda reward: 1.0)


def test_the_gain_of_a_table_allows_for_actions_that_were_lucky_in_a_short_log():
    mdp = FiniteMDP.from_env(gym.make("FrozenLake-v1"))
    logger = TablePolicy(0.7 * mdp.policy_table(mdp.policy_iteration(0.99).policy) + 0.3 / 4)

    def chance_of_the_goal(policy):
        moves, rewards = mdp.reward_process(policy, 1.0)
        return mdp.start @ reduce(lambda later, _: rewards + moves @ later, range(100), np.zeros(16))

    covered = 0
    for seed in range(12):
        result = lspi(collect("FrozenLake-v1", logger, 3000, seed), 0.99, seed=seed)
        learned = TablePolicy(np.eye(4)[result.policy.predict(np.arange(16))[0]])
        low, high = result.gain.interval()
        covered += low < chance_of_the_goal(learned) - chance_of_the_goal(logger) < high
    assert covered >= 11
