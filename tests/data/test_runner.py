import random
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper

import gym_lstd
from gym_lstd.data import runner
from gym_lstd.data.episodes import to_transitions
from gym_lstd.data.inputs import resolve
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.policies import Policy
from gym_lstd.transitions import Ending


def play(policy, source, seeds, limits=None, env_kwargs=None, **options):
    policy, source = resolve(policy, source, env_kwargs=env_kwargs)
    with runner.Runner(source, policy, np.random.default_rng(0), **options) as playing:
        return playing.play(seeds, limits)


class Lean(Policy):
    def act(self, observations, rng, masks=None):
        return (observations[:, 2] > 0).astype(int)


class Balance(Policy):
    def act(self, observations, rng, masks=None):
        return (observations[:, 2] + observations[:, 3] > 0).astype(int)


class Options(gym.Env):
    """Lasts 1 to 9 steps. Step t takes t ticks and forbids action t % 3. It reuses its info."""

    metadata = {"reports_duration": True}  # noqa: RUF012
    observation_space = gym.spaces.Box(0, 99, (1,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self):
        self.info = {"action_mask": np.ones(3, np.int8)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.length = 0, self.np_random.integers(1, 10)
        return self.show()

    def show(self):
        self.info["action_mask"][:] = np.arange(3) != self.t % 3
        self.info["duration"] = self.t
        return np.float32([self.t]), self.info

    def step(self, action):
        legal = self.info["action_mask"][action]
        self.t += 1
        observation, info = self.show()
        return observation, float(legal), bool(self.t == self.length), False, info


class FirstLegal(Policy):
    needs_masks = True

    def act(self, observations, rng, masks=None):
        return masks.argmax(axis=1)


def sources(make):
    yield make()
    yield SyncVectorEnv([make] * 3)
    for mode in AutoresetMode:
        yield VectorWrapper(SyncVectorEnv([make] * 3, autoreset_mode=mode))
    with closing(AsyncVectorEnv([make] * 2, context="fork")) as remote:
        yield remote


def by_hand(env, seed, limit):
    observations, done = [env.reset(seed=seed)[0]], False
    while not done and len(observations) <= limit:
        observation, _, terminated, truncated, _ = env.step(int(observations[-1][2] > 0))
        observations.append(observation)
        done = terminated or truncated
    return np.array(observations), terminated, truncated


@pytest.mark.parametrize("policy", [Lean(), lambda observation: int(observation[2] > 0)])
def test_every_source_gives_the_episodes_of_a_plain_loop(policy):
    def make():
        return gym.make("CartPole-v1", max_episode_steps=42)

    seeds, limits = range(11), [42] * 8 + [1, 5, 30]
    expected = [by_hand(make(), seed, limit) for seed, limit in zip(seeds, limits, strict=True)]
    assert {ending[1:] for ending in expected} >= {(True, False), (False, True), (False, False)}
    played = [play(policy, source, seeds, limits) for source in sources(make)]
    played.append(play(policy, "CartPole-v1", seeds, limits, {"max_episode_steps": 42}))
    for episodes in played:
        assert [episode.seed for episode in episodes] == list(seeds)
        for episode, (observations, *ending) in zip(episodes, expected, strict=True):
            np.testing.assert_array_equal(episode.observations, observations)
            assert [episode.terminated, episode.truncated] == ending
            assert episode.total_reward == len(episode.actions) == len(observations) - 1


def test_a_native_vector_is_not_biased_toward_short_episodes():
    native = play(Lean(), gym.make_vec("CartPole-v1", 64), range(400))
    singles = play(Lean(), "CartPole-v1", range(400))
    assert {episode.seed for episode in native} == {None}
    assert np.mean(list(map(len, native))) == pytest.approx(np.mean(list(map(len, singles))), abs=2)


def test_an_id_can_run_past_its_time_limit():
    options = {"env_kwargs": {"max_episode_steps": 20}}
    episodes = play(Balance(), "CartPole-v1", range(10), [300, 20, 5] * 3 + [20], **options)
    assert [(len(e), e.truncated) for e in episodes[:3]] == [(300, False), (20, True), (5, False)]
    assert len(episodes[-1]) == len(play(Balance(), "CartPole-v1", [0], **options)[0]) == 20
    assert len(play(Balance(), gym.make("CartPole-v1", max_episode_steps=20), [0], 300)[0]) == 20


def test_masks_durations_and_the_last_info_are_kept():
    for source in sources(Options):
        for episode in play(FirstLegal(), source, range(7), 6):
            n = len(episode)
            assert episode.total_reward == n == episode.info["duration"]
            np.testing.assert_array_equal(episode.durations, np.arange(n) + 1)
            np.testing.assert_array_equal(episode.masks[:n].argmin(axis=1), np.arange(n) % 3)
        log = gym_lstd.collect(source, FirstLegal(), 50, seed=0)
        assert log.rewards.all()
        np.testing.assert_array_equal(log.durations, log.next_observations[:, 0])
        np.testing.assert_array_equal(log.masks.argmin(axis=1), log.observations[:, 0] % 3)
        np.testing.assert_array_equal(
            log.next_masks.argmin(axis=1)[~log.terminated], log.next_observations[~log.terminated, 0] % 3
        )


def noisy_policies():
    own, space = np.random.default_rng(), gym.spaces.Discrete(2)
    return [None, lambda _: random.randrange(2), lambda _: own.integers(2), lambda _: space.sample()]


@pytest.mark.parametrize("policy", noisy_policies())
def test_a_seed_fixes_the_policys_noise_whatever_else_is_played(policy):
    few, many = play(policy, "CartPole-v1", [7, 3]), play(policy, "CartPole-v1", range(8))
    np.testing.assert_array_equal(few[0].actions, many[7].actions)
    assert len({episode.actions[:8].tobytes() for episode in many}) > 5


def test_workers_do_not_change_the_episodes():
    for policy in (Lean(), noisy_policies()[2]):
        one, two = (play(policy, "CartPole-v1", range(70), n_jobs=jobs) for jobs in (1, 2))
        np.testing.assert_array_equal(to_transitions(one).observations, to_transitions(two).observations)


def test_starts_are_those_of_the_episodes():
    for source in sources(lambda: gym.make("CartPole-v1")):
        with runner.Runner(source, Lean(), np.random.default_rng(0)) as playing:
            assert (playing.time_limit, playing.can_outrun) == (500, False)
            firsts = [episode.observations[0] for episode in playing.play(range(5))]
            np.testing.assert_array_equal(playing.starts(range(5)), firsts)


def test_episodes_become_rows():
    episodes = play(Lean(), "CartPole-v1", range(8), [40] * 7 + [3], {"max_episode_steps": 40})
    log = to_transitions(episodes, time_limit=40)
    assert set(log.endings) == set(Ending)
    for number, episode in enumerate(episodes):
        rows = log[log.episodes == number]
        np.testing.assert_array_equal(rows.observations, episode.observations[:-1])
        np.testing.assert_array_equal(rows.next_observations, episode.observations[1:])
        assert (rows.endings[-1] == Ending.STOPPED) == episode.stopped


@pytest.mark.parametrize("source", ["CartPole-v1", gym.make("CartPole-v1")])
def test_collect_tells_its_own_cut_from_the_time_limit(source):
    log = gym_lstd.collect(source, Balance(), 1100, seed=0)
    assert log.time_limit == 500
    assert (log.steps[log.endings == Ending.TIME_LIMIT] == 499).all()
    assert (log.endings[-1], log.truncated[-1]) == (Ending.STOPPED, True)
    assert (gym_lstd.collect(source, None, 10).action_probabilities == 0.5).all()


def test_nan_and_endless_episodes_are_refused(monkeypatch):
    with pytest.raises(InvalidInputError, match="Repair the policy"):
        play(lambda _: [np.nan], "Pendulum-v1", [0])
    monkeypatch.setattr(runner, "MAX_EPISODE_STEPS", 300)
    with pytest.raises(UnsupportedError, match="Pass a horizon"):
        play(lambda _: 0, "CliffWalking-v1", [0])
