"""Environments whose episodes are not what they seem. Each answer is right, or is refused with the cause."""

import random
import re
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import gym_lstd
from benchmarks.evaluation import untrusty
from benchmarks.evaluation.untrusty import Batched, Paying, Scenarios, SelfSeeded, SelfSeededOutOfReach
from gym_lstd import evaluate
from gym_lstd.errors import InvalidInputError, UnsupportedError


class Global(Paying):
    def __init__(self):
        random.seed(0)

    def pay(self, action):
        return random.gauss(0, 1)


class BuiltAtRandom(Paying):
    def __init__(self):
        self.level = np.random.default_rng().normal()

    def pay(self, action):
        return self.level + 1e-6 * self.np_random.normal()


@pytest.mark.parametrize("make", [SelfSeeded, SelfSeededOutOfReach, Global])
@pytest.mark.parametrize("held", ["function", "workers", "vector", "subprocesses"])
def test_copies_do_not_repeat_each_other(make, held):
    vectors = {"vector": SyncVectorEnv, "subprocesses": partial(AsyncVectorEnv, context="fork")}
    with closing(vectors.get(held, SyncVectorEnv)([make] * 3)) as vector:
        policy, source = Batched(), vector if held in vectors else make
        if held == "workers":
            policy = lambda _: 0  # noqa: E731
        result = evaluate(policy, source, 1200, n_jobs=1 + (held == "workers"))
    assert len(set(result.returns)) == len(result.returns) == 60


@pytest.mark.parametrize("make", [SelfSeeded, SelfSeededOutOfReach])
def test_nor_do_they_in_a_collected_log(make):
    log = gym_lstd.collect(lambda: wrappers.TimeLimit(make(), 20), Batched(), 1000, seed=0)
    assert len(set(log.rewards)) == 1000


def test_copies_that_are_built_differently_are_not_mixed():
    assert np.ptp(evaluate(Batched(), BuiltAtRandom, 1000).returns) < 1e-3


@pytest.mark.parametrize("make", [SelfSeeded, Global])
def test_the_seed_reaches_an_environments_own_luck_and_leaves_it_as_it_was(make):
    env, twin = make(), make()
    before = random.getstate()
    one, again, other = (evaluate(Batched(), env, 200, seed) for seed in (0, 0, 1))
    assert one.returns.tolist() == again.returns.tolist()
    assert not set(one.returns) & set(other.returns)
    assert not one.notes + evaluate(Batched(), make, 400).notes
    assert random.getstate() == before
    assert make is Global or env.pay(0) == twin.pay(0)


@pytest.mark.parametrize(
    "name", [name for name in untrusty.CASES if re.search("sorted|same, [uip]|slow", name)]
)
def test_memory_across_resets_is_refused(name):
    assert untrusty.verdicts(name, range(2)) == {"refused": 2}


def test_scenarios_in_no_order_are_each_played_once():
    result = evaluate(Batched(), lambda: Scenarios(np.random.default_rng(0).permutation(2000), noise=0), 4000)
    assert len(set(result.returns)) == 200
    assert "do not follow from their seeds" in result.notes[0]


@pytest.mark.parametrize("options", [{"n_episodes": 3}, {"n_steps": 2000, "n_jobs": 2}])
def test_sorted_scenarios_are_refused_however_they_are_played(options):
    for source in (Scenarios(), Scenarios):
        with pytest.raises(UnsupportedError, match="survives the environment's reset"):
            evaluate(lambda _: 0, source, **options)


def test_every_entry_point_refuses_them():
    with pytest.raises(UnsupportedError, match="survives") as caught:
        gym_lstd.estimate_value(None, Scenarios(), 0.9, 2000)
    assert caught.value.partial is None
    with pytest.raises(UnsupportedError, match="survives") as caught:
        gym_lstd.rank([lambda _: 0, lambda _: 1], Scenarios, 4000)
    assert caught.value.partial is None


def test_a_fixed_set_of_cases_can_be_played_whole():
    result = evaluate(None, Scenarios(range(100), 1, noise=0), n_episodes=100)
    assert result.average.value == pytest.approx(49.5)


@pytest.mark.parametrize("n_cases", [2, 3, 10])
def test_rank_deals_a_cycle_of_cases_fairly(n_cases):
    for seed in range(3):
        env = Scenarios(range(n_cases), 1, noise=0, length=2)
        ranking = gym_lstd.rank([lambda _: 0] * 3, env, 1500, seed)
        assert all(one.tied for one in ranking)
        assert "do not follow from their seeds" in str(ranking)


def test_precision_does_not_stop_before_a_rare_loss_can_show():
    assert untrusty.verdicts("a rare loss, with precision=5", range(12))["right"] >= 10


def test_a_paired_difference_allows_for_a_crash_that_only_one_has():
    for seed in range(25):
        safer, bolder = (
            evaluate(lambda _, a=a: a, untrusty.Cliff, seed=seed, n_episodes=100) for a in (0, 1)
        )
        low, high = (bolder.mean_return - safer.mean_return).interval()
        assert low < -0.5 < high or bolder.returns.min() > -50


def cleanrl(record=True, normalise=True):
    env = gym.make("Pendulum-v1")
    env = wrappers.ClipAction(wrappers.RecordEpisodeStatistics(env) if record else env)
    env = wrappers.NormalizeObservation(env) if normalise else env
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))


def warmed(env):
    env.reset(seed=0)
    for _ in range(150):
        env.step(0 * env.action_space.sample())
    return env


def still(_):
    return np.float32([0])


@pytest.mark.parametrize(
    "make",
    [
        cleanrl,
        partial(cleanrl, record=False),
        lambda: SyncVectorEnv([cleanrl] * 2),
        lambda: gym.vector.VectorWrapper(SyncVectorEnv([cleanrl] * 2)),
        lambda: AsyncVectorEnv([cleanrl] * 2, context="fork"),
        lambda: wrappers.vector.NormalizeReward(gym.make_vec("Pendulum-v1", 2)),
        lambda: wrappers.vector.ClipReward(
            wrappers.vector.RecordEpisodeStatistics(gym.make_vec("Pendulum-v1", 2)), -1, 1
        ),
    ],
)
@pytest.mark.parametrize("horizon", [None, 50])
def test_returns_are_in_the_units_beneath_the_scaling(make, horizon):
    with closing(warmed(make())) as env:
        ours, bare = (evaluate(still, one, seeds=range(4), horizon=horizon) for one in (env, "Pendulum-v1"))
    assert ours.returns == pytest.approx(bare.returns, rel=1e-5)


def test_the_wrappers_are_put_back_and_their_records_hold_no_replay():
    env = warmed(cleanrl())
    chain = repr(env)
    result = evaluate(still, env, n_episodes=3, horizon=200)
    assert repr(env) == chain
    assert list(env.get_wrapper_attr("return_queue")) == pytest.approx(result.returns)


def test_scaled_rewards_with_no_true_total_are_refused():
    env = warmed(AsyncVectorEnv([partial(cleanrl, record=False)] * 2, context="fork"))
    with closing(env), pytest.raises(UnsupportedError, match="scale its rewards"):
        evaluate(still, env, n_episodes=4)


def test_observation_statistics_that_were_never_fitted_are_refused():
    with closing(AsyncVectorEnv([cleanrl] * 2, context="fork")) as remote:
        for source in (cleanrl, cleanrl(), remote):
            for run in (partial(evaluate, still, source), partial(gym_lstd.collect, source, still)):
                with pytest.raises(UnsupportedError, match="NormalizeObservation has seen 0"):
                    run()
    by_hand = cleanrl()
    by_hand.get_wrapper_attr("obs_rms").var *= 2
    assert len(evaluate(still, by_hand, n_episodes=2).episodes) == 2


def test_an_environment_that_truncates_itself_gets_the_whole_budget():
    class Cut(Paying):
        def step(self, action):
            observation, reward, ended, _, info = super().step(action)
            return observation, reward, False, ended, info

        def pay(self, action):
            return self.np_random.normal(action)

    ranking = gym_lstd.rank([lambda _, a=a % 2: a for a in range(4)], Cut(), 4000)
    assert 3960 <= ranking.n_steps <= 4000


class Mission(gym.Env):
    """Pays for the action that its text asks for. The space is like MiniGrid's, of no stated length."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, text=None):
        parts = {"mission": text or gym.Space(dtype=str), "step": gym.spaces.Discrete(2)}
        self.observation_space = gym.spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = int(self.np_random.integers(2))
        return {"mission": ["left", "right"][self.wanted], "step": 0}, {}

    def step(self, action):
        return {"mission": "done", "step": 1}, float(action == self.wanted), True, False, {}


class Reader:
    def predict(self, observations, deterministic=False):
        return np.array([mission == "right" for mission in observations["mission"]], int), None


@pytest.mark.parametrize("source", [Mission, Mission(), lambda: Mission(gym.spaces.Text(5))])
def test_text_reaches_the_policy_as_text(source):
    def obey(observation):
        return int(observation["mission"] == "right")

    for policy in (obey, Reader()):
        assert evaluate(policy, source, 100).average.value == 1
    result = evaluate(None, source, 400)
    assert result.mean_return.interval()[0] < 0.5 < result.mean_return.interval()[1]
    assert result.value({"mission": ["left"], "step": [0]}) == pytest.approx(0.5, abs=0.15)
    log = gym_lstd.collect(source, None, 400, seed=0)
    assert evaluate(obey, log).mean_return.value == pytest.approx(1, abs=0.05)


def test_a_function_makes_the_environment():
    by_id = evaluate(Batched(), "CartPole-v1", 500, env_kwargs={"max_episode_steps": 9})
    made = evaluate(Batched(), partial(gym.make, "CartPole-v1"), 500, env_kwargs={"max_episode_steps": 9})
    assert str(made) == str(by_id)
    one = gym.make("CartPole-v1")
    assert str(evaluate(Batched(), lambda: one, 500)) == str(evaluate(Batched(), one, 500))
    with pytest.raises(InvalidInputError, match="made a CartPoleVectorEnv"):
        evaluate(None, partial(gym.make_vec, "CartPole-v1", 2))
