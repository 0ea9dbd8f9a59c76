"""Faults in plain arrays. The truth is the same run, recorded properly."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest

from gym_lstd import Transitions
from gym_lstd.transitions import Ending

NAMES = ("observations", "actions", "rewards", "next_observations", "terminated", "truncated")


class OneState(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, pay, length):
        self.pay, self.length = pay, length

    def reset(self, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, self.pay(self.time), self.time == self.length, False, {}


class Stock(gym.Env):
    """Starts empty, and forgets its state within a step or two."""

    observation_space, action_space = gym.spaces.Discrete(8), gym.spaces.Discrete(5)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 0
        return 0, {}

    def step(self, action):
        sold = min(self.stock, self.np_random.poisson(2))
        self.stock = min(self.stock - sold + action, 7)
        return self.stock, float(sold), False, False, {}


TASKS = {
    "cartpole": lambda: gym.make("CartPole-v1"),
    "short cartpole": lambda: gym.make("CartPole-v1", max_episode_steps=25),
    "pendulum": lambda: gym.make("Pendulum-v1", max_episode_steps=50),
    "mountain car": lambda: gym.make("MountainCar-v0", max_episode_steps=100),
    "lake": lambda: gym.make("FrozenLake-v1", max_episode_steps=12),
    "taxi": lambda: gym.make("Taxi-v4", max_episode_steps=40),
    "blackjack": lambda: gym.make("Blackjack-v1"),
    "stock": lambda: gym.wrappers.TimeLimit(Stock(), 20),
    "late pay": lambda: OneState(lambda time: float(time == 20), 20),
    "steady pay": lambda: OneState(lambda time: 1.0, 30),
    "one step": lambda: OneState(lambda time: 1.0, 1),
}


@cache
def run(task, seed=0, n=2000):
    env, rows = TASKS[task](), []
    env.action_space.seed(seed)
    observation, _ = env.reset(seed=seed)
    while len(rows) < n or not any(rows[-1][4:]):
        action = env.action_space.sample()
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((observation, action, reward, following, terminated, truncated))
        observation = env.reset()[0] if terminated or truncated else following
    return dict(zip(NAMES, map(np.array, zip(*rows, strict=True)), strict=True))


def pick(columns, rows):
    return {name: column[rows] for name, column in columns.items()}


def ends(columns):
    return columns["terminated"] | columns["truncated"]


def starts(columns):
    return np.roll(ends(columns), 1)


def with_reset_rows(columns, reward=0.0):
    after = np.flatnonzero(ends(columns))[:-1] + 1
    reset = pick(columns, after) | {
        "observations": columns["next_observations"][after - 1],
        "next_observations": columns["observations"][after],
        "rewards": reward,
        "terminated": False,
        "truncated": False,
    }
    return {name: np.insert(columns[name], after, reset[name], axis=0) for name in NAMES}


def with_borrowed_next(columns):
    shifted = np.concatenate([columns["observations"][1:], columns["next_observations"][-1:]])
    return columns | {"next_observations": shifted}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("first", [0, 2, 7])
def test_a_sound_log_is_left_alone(task, first):
    columns = pick(run(task), slice(first, None))
    log = Transitions(**columns)
    assert log.notes == ()
    assert log.next_known.all()
    assert log.in_order() is log
    assert (log.starts == starts(columns)).all()
    assert (log.continues == ~ends(columns)).all()
    assert Ending.STOPPED not in (log.endings if first == 0 else log.endings[log.episodes > 0])


@pytest.mark.parametrize("task", ["cartpole", "short cartpole", "pendulum", "lake", "taxi", "stock"])
@pytest.mark.parametrize("share", [0.005, 0.05, 0.3])
def test_a_gap_is_not_a_start(task, share):
    kept = np.flatnonzero(np.random.default_rng(0).random(len(run(task)["rewards"])) > share)
    columns = pick(run(task), kept)
    log = Transitions(**columns)
    assert (log.starts == np.append(True, ends(columns)[:-1])).all()
    assert "lost" in log.notes[0]
    if log.observations.dtype.kind == "f":
        gaps = np.flatnonzero((np.diff(kept) > 1) & ~ends(columns)[:-1])
        assert (log.endings[gaps] == Ending.STOPPED).all()
        assert (log.steps[gaps + 1] == -1).all()
        assert (log.episodes[gaps] == log.episodes[gaps + 1]).all()


@pytest.mark.parametrize("task", ["cartpole", "short cartpole", "pendulum", "mountain car", "taxi", "stock"])
@pytest.mark.parametrize("flags", [(), ("terminated",)])
def test_separate_episodes_need_no_flags(task, flags):
    columns = run(task)
    log = Transitions(**columns | {name: None for name in NAMES[4:] if name not in flags})
    assert (log.starts == starts(columns)).mean() > 0.999
    assert log.time_limit == Transitions(**columns).time_limit


@pytest.mark.parametrize("share", [0.01, 0.05, 0.2])
def test_lost_rows_with_no_flags_make_few_false_starts(share):
    columns = run("cartpole")
    kept = np.random.default_rng(0).random(len(columns["rewards"])) > share
    log = Transitions(**pick(columns, kept) | {"terminated": None, "truncated": None})
    assert (log.starts & ~starts(columns)[kept]).sum() <= 0.1 * log.starts.sum()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("reward", [0.0, 1.0, -0.25])
def test_autoreset_rows_are_left_out(task, reward):
    columns = run(task)
    log = Transitions(**with_reset_rows(columns, reward))
    assert np.array_equal(log.rewards, columns["rewards"])
    assert (log.starts == starts(columns)).all()
    assert "only reset" in log.notes[0]


@pytest.mark.parametrize("task", ["cartpole", "pendulum", "lake", "stock"])
@pytest.mark.parametrize("resets", [False, True])
def test_interleaved_environments_are_parted(task, resets):
    members = [
        pick((with_reset_rows if resets else dict)(run(task, seed, 600)), slice(600)) for seed in range(3)
    ]
    columns = {name: np.stack([one[name] for one in members], axis=1) for name in NAMES}
    log = Transitions(
        **{name: rows.reshape(-1, *rows.shape[2:]) for name, rows in columns.items()}
    ).in_order()
    apart = Transitions.concatenate([Transitions(**one) for one in members])
    assert np.array_equal(log.observations, apart.observations)
    assert np.array_equal(log.steps, apart.steps)
    assert np.array_equal(log.endings, apart.endings)


@pytest.mark.parametrize("task", ["short cartpole", "pendulum", "mountain car", "lake", "taxi", "stock"])
def test_a_borrowed_next_observation_is_unknown(task):
    columns = run(task)
    log = Transitions(**with_borrowed_next(columns))
    assert np.array_equal(log.rewards, columns["rewards"])
    assert (log.starts == starts(columns)).all()
    assert (log.next_known == ~ends(columns))[:-1].all()


@pytest.mark.parametrize("task", ["short cartpole", "pendulum", "mountain car", "taxi"])
def test_time_outs_with_no_flag_and_no_break_are_found(task):
    columns = run(task)
    log = Transitions(**with_borrowed_next(columns) | {"truncated": None})
    assert (log.starts == starts(columns)).all()
    assert log.time_limit == Transitions(**columns).time_limit
    assert (log.has_target == ~columns["truncated"] | columns["terminated"])[:-1].all()


def test_autoreset_rows_that_pay_as_the_first_step_did():
    columns = run("blackjack")
    assert len(Transitions(**with_reset_rows(columns, columns["rewards"][0]))) == len(columns["rewards"])


def test_a_few_long_episodes_that_lost_rows():
    columns = pick(run("mountain car"), np.flatnonzero(np.arange(300) % 17 != 5))
    assert Transitions(**columns).starts.sum() == 3


def test_a_clock_that_wraps_round_is_no_time_out():
    rng = np.random.default_rng(0)
    states = np.column_stack([np.arange(2001) % 24, np.cumsum(rng.normal(size=2001))])
    log = Transitions(states[:-1], np.zeros(2000), rng.random(2000), states[1:], None)
    assert (log.n_episodes, log.notes) == (1, ())


@pytest.mark.parametrize("task", ["cartpole", "pendulum", "mountain car"])
@pytest.mark.parametrize("rounded", [lambda x: x.astype(np.float16), lambda x: x.astype(float).round(4)])
def test_a_rounded_next_observation_is_no_gap(task, rounded):
    columns = run(task)
    log = Transitions(**columns | {"next_observations": rounded(columns["next_observations"])})
    assert (log.continues == ~ends(columns)).all()


@pytest.mark.parametrize("task", ["cartpole", "pendulum"])
def test_shuffled_rows_form_their_episodes_again(task):
    columns = run(task)
    whole, order = Transitions(**columns), np.random.default_rng(0).permutation(len(columns["rewards"]))
    for shuffled in (Transitions(**pick(columns, order)), whole[order]):
        log = shuffled.in_order()
        assert log.starts.sum() == whole.n_episodes
        assert np.allclose(*(np.sort(np.bincount(one.episodes, one.rewards)) for one in (log, whole)))


@pytest.mark.parametrize("task", ["cartpole", "pendulum", "stock"])
def test_cutting_and_joining_loses_nothing(task):
    whole = Transitions(**run(task))
    joined = Transitions.concatenate([whole[start : start + 33] for start in range(0, len(whole), 33)])
    for name in ("episodes", "steps", "endings", "time_limit"):
        assert np.array_equal(getattr(joined, name), getattr(whole, name))


def test_batches_of_one_episode_each_show_their_time_limit_together():
    columns = run("pendulum")
    log = Transitions.concatenate([Transitions(**pick(columns, slice(at, at + 50))) for at in (0, 50, 100)])
    assert (log.time_limit, log.starts.sum(), (log.endings == Ending.TIME_LIMIT).sum()) == (50, 3, 3)
