"""Users' own functions and objects as policies."""

import itertools
import random
import threading
from collections import deque
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from sklearn.tree import DecisionTreeClassifier

from gym_lstd import collect
from gym_lstd.data.inputs import resolve
from gym_lstd.data.runner import Runner
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.evaluation.recording import Recording
from gym_lstd.policies import require_memoryless


@pytest.fixture(scope="module")
def log():
    return collect("CartPole-v1", None, 1000, seed=0)


def episodes_from_every_source(policy, env_id="CartPole-v1"):
    def make():
        return gym.make(env_id, max_episode_steps=12)

    for source in (env_id, make(), SyncVectorEnv([make] * 4), VectorWrapper(SyncVectorEnv([make] * 3))):
        env_kwargs = {"max_episode_steps": 12} if source == env_id else None
        log = collect(source, policy, 100, seed=0, env_kwargs=env_kwargs)
        yield from Recording.of(log, np.flatnonzero(~log.continues), None)
        actor, source = resolve(policy, source, env_kwargs=env_kwargs)
        with Runner(source, actor, np.random.default_rng(0)) as runner:
            yield from runner.play(range(5))


def predictor(method):
    return type("Model", (), {"predict": staticmethod(method)})()


LEANING = {
    "one": lambda x: int(x[2] > 0),
    "one, pair": lambda x: (int(x[2] > 0), None),
    "one, with its confidence": lambda x: (x[2] > 0, 0.9),
    "one, in a list": lambda x: [1 if x[2] > 0 else 0],
    "batch": lambda x: x[:, 2] > 0,
    "batch, column": lambda x: (x[:, 2:3] > 0).astype(float),
    "batch, pair": lambda x: ((x[:, 2] > 0).astype(int), {}),
    "batch, row by row": lambda x: [int(row[2] > 0) for row in x],
    "either": lambda x: (np.asarray(x)[..., 2] > 0).astype(int),
    "SB3": lambda x, state=None, episode_start=None, deterministic=False: (x[:, 2] > 0, None),
    "SB3, for one": lambda x, deterministic=False: (int(x[2] > 0), None),
    "SB3, for the first": lambda x, **options: (np.array([int(x[0][2] > 0)]), None),
}


@pytest.mark.parametrize("kind", LEANING)
def test_any_way_to_write_predict(log, kind):
    model = predictor(LEANING[kind])
    for episode in episodes_from_every_source(model):
        np.testing.assert_array_equal(episode.actions, episode.observations[:-1, 2] > 0)
    policy, _ = resolve(model, log)
    require_memoryless(policy, log, np.random.default_rng(0))
    for n in (1, 2, 4, 100):
        np.testing.assert_array_equal(policy.act(log.observations[:n], None), log.observations[:n, 2] > 0)


def test_a_predict_that_misreads_a_batch_is_not_given_one():
    model = predictor(lambda x: x[..., :1] / np.linalg.norm(x))
    for episode in episodes_from_every_source(model, "Pendulum-v1"):
        np.testing.assert_allclose(episode.actions, [model.predict(x) for x in episode.observations[:-1]])


def test_a_scikit_learn_model(log):
    tree = DecisionTreeClassifier().fit(log.observations, log.observations[:, 2] > 0)
    played = collect("CartPole-v1", tree, 1000, seed=1)
    np.testing.assert_array_equal(played.actions, tree.predict(played.observations))


def test_a_predict_that_gives_no_action_is_named():
    with pytest.raises(InvalidInputError, match=r"Model\.predict gave no action.*7"):
        collect("CartPole-v1", predictor(lambda x: 7), 10)


class Clock:
    """Plays 0, 0, 1, 1, ... from each reset."""

    t = 5

    def reset(self):
        self.t = 0

    def tick(self, observation):
        self.t += 1
        return (self.t - 1) // 2 % 2


class CalledClock(Clock):
    __call__ = Clock.tick


class PredictingClock(Clock):
    predict = Clock.tick


class StateClock:
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        t = np.where(episode_start, 0, 0 if state is None else state)
        return t // 2 % 2, t + 1


class FlagClock:
    t = 0

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        self.t = np.where(episode_start, 0, self.t + 1)
        return self.t // 2 % 2, None


@pytest.mark.parametrize(
    "policy", [CalledClock(), Clock().tick, PredictingClock(), StateClock(), FlagClock()]
)
def test_state_follows_one_episode_at_a_time(log, policy):
    for episode in episodes_from_every_source(policy):
        np.testing.assert_array_equal(episode.actions, np.arange(len(episode)) // 2 % 2)
    with pytest.raises(UnsupportedError, match=r"(Clock|tick).*memory"):
        require_memoryless(resolve(policy, log)[0], log, np.random.default_rng(0))


LAST_ANGLE = 0.0


def with_a_global(observation):
    global LAST_ANGLE
    change, LAST_ANGLE = observation[2] - LAST_ANGLE, observation[2]
    return int(change > 0)


def with_a_closure():
    total = 0.0

    def integral(observation):
        nonlocal total
        total += observation[2]
        return int(total > 0)

    return integral


def with_a_window(window, observation):
    window.append(observation[2])
    return int(np.mean(window) > 0)


class Sticky:
    __slots__ = ("last", "lock", "rng")

    def __init__(self):
        self.last, self.rng, self.lock = np.zeros(1), np.random.default_rng(), threading.Lock()

    def __call__(self, observation):
        if self.rng.random() > 0.25:
            self.last[0] = observation[2] > 0
        return int(self.last[0])


def stateful():
    cycle, held = itertools.cycle([0, 1]), [0]

    def with_fresh_luck(observation):
        if np.random.default_rng().random() < 0.2:
            held[0] = 1 - held[0]
        return held[0]

    window = partial(with_a_window, deque(maxlen=3))
    return [with_a_global, with_a_closure(), window, Sticky(), lambda _: next(cycle), with_fresh_luck]


@pytest.mark.parametrize("function", stateful())
def test_a_callable_that_keeps_state_is_refused_on_a_log(log, function):
    with pytest.raises(UnsupportedError, match="keeps state"):
        require_memoryless(resolve(function, log)[0], log, np.random.default_rng(0))


def test_the_trial_leaves_no_trace(log):
    window, sticky, clock, angle = deque([1.0], maxlen=3), Sticky(), CalledClock(), LAST_ANGLE
    luck = sticky.rng.bit_generator.state, random.getstate()
    for function in (with_a_global, partial(with_a_window, window), sticky, clock):
        assert resolve(function, log)[0].remembers(log.observations[:50], None, np.random.default_rng(0))
    assert (list(window), sticky.last[0], vars(clock), angle) == ([1.0], 0, {}, LAST_ANGLE)
    assert luck == (sticky.rng.bit_generator.state, random.getstate())


def memoryless():
    own, space, calls, cache = np.random.default_rng(), gym.spaces.Discrete(2), [], {}
    return [
        lambda x: int(x[2] + own.normal() > 0),
        lambda x: random.randrange(2),
        lambda x: space.sample(),
        lambda x: int(np.random.default_rng().random() < 0.5 + x[2]),
        lambda x: calls.append(x) or int(x[2] > 0),
        lambda x: cache.setdefault(x.tobytes(), int(x[2] > 0)),
    ]


@pytest.mark.parametrize("function", memoryless())
def test_noise_counters_and_caches_are_not_memory(log, function):
    assert not resolve(function, log)[0].remembers(log.observations[:512], None, np.random.default_rng(0))


def test_a_predict_that_takes_masks_is_given_them():
    model = predictor(lambda x, action_masks: np.flatnonzero(action_masks)[-1])
    log = collect("Taxi-v4", model, 600, seed=0)
    np.testing.assert_array_equal(log.actions, 5 - log.masks[:, ::-1].argmax(axis=1))


def test_a_function_may_close_over_compiled_objects():
    pytest.importorskip("Box2D")
    from gymnasium.envs.box2d.lunar_lander import heuristic

    env = gym.make("LunarLander-v3")
    env.reset(seed=0)
    policy, source = resolve(lambda observation: heuristic(env, observation), env)
    require_memoryless(policy, collect(source, policy, 50, seed=0), np.random.default_rng(0))
