"""Logs that mislead a plain model, each with its true gain: how often is the interval right, and how wide?

python -m benchmarks.off_policy.misleading RUNS [NAME ...]
"""

import sys

import numpy as np
import pandas as pd

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table
from gym_lstd import Transitions, read_log
from gym_lstd.policies import Policy


class Always(Policy):
    def __init__(self, action):
        self.action = action

    def act(self, observations, rng, masks=None):
        return np.broadcast_to(self.action, (len(observations), *np.shape(self.action)))


def episodes(states, actions, rewards, **columns):
    """From arrays with a row for each episode. `states` has one more step than the others."""
    now, later = (side.reshape(actions.size, *states.shape[2:]) for side in (states[:, :-1], states[:, 1:]))
    ends = np.arange(actions.size) % actions.shape[1] == actions.shape[1] - 1
    columns = {name: column.ravel() for name, column in columns.items()}
    return Transitions(now, actions.ravel(), rewards.ravel(), later, None, ends, **columns)


def one_step(contexts, actions, rewards, **columns):
    return Transitions(contexts, actions, rewards, contexts, np.ones(len(rewards)), **columns)


def delayed_effect(rng):
    s, a = rng.integers(3, size=(500, 21)), rng.integers(2, size=(500, 20))
    rewards = 5 + s[:, :-1] + a - 2 * np.pad(a, ((0, 0), (2, 0)))[:, :-2] + rng.normal(size=a.shape)
    return episodes(s, a, rewards), Always(1), -8


def faint_effect(rng):
    x, a = rng.normal(size=(200, 11, 3)), rng.integers(2, size=(200, 10))
    return episodes(x, a, x[:, :-1, 0] + 0.1 * a + rng.normal(size=a.shape)), Always(1), 0.5


def fixed_length(rng):
    x, a = rng.normal(size=(60, 8, 2)), rng.integers(2, size=(60, 7))
    log = episodes(x, a, 1.0 * a)
    return (
        Transitions(log.observations, log.actions, log.rewards, log.next_observations, log.truncated),
        Always(1),
        3.5,
    )


def drift(rng):
    s, late = rng.integers(3, size=(600, 11)), np.arange(6000).reshape(600, 10) >= 3000
    a = 1 * (rng.random(late.shape) < np.where(late, 0.8, 0.2))
    frame = pd.DataFrame(
        {"episode": np.arange(6000) // 10, "timestamp": pd.date_range("2024-01-01", periods=6000, freq="h")}
    )
    frame = frame.assign(
        s=s[:, :-1].ravel(),
        action=a.ravel(),
        reward=(s[:, :-1] + 2 * late - 0.5 * a + rng.normal(size=a.shape)).ravel(),
    )
    return read_log(frame.assign(truncated=np.arange(6000) % 10 == 9)), Always(1), -2.5


def hidden_coin(rng):
    s, u = rng.integers(3, size=(400, 11)), rng.integers(2, size=(400, 10))
    chances = np.where(u, 0.85, 0.15)
    a = 1 * (rng.random(u.shape) < chances)
    rewards = s[:, :-1] + a - 3 * u + rng.normal(size=a.shape)
    return episodes(s, a, rewards, action_probabilities=np.where(a, chances, 1 - chances)), Always(1), 5


def hidden_dose(rng):
    u, noise, context = rng.normal(size=(3, 4000))
    a, densities = 0.7 * u + noise, np.exp(-(noise**2) / 2) / np.sqrt(2 * np.pi)
    return (
        one_step(context, a, a - 4 * u + rng.normal(size=4000), action_probabilities=densities),
        Always([1.0]),
        1,
    )


def cities(rng, label=lambda city: f"city {city}", n_numbers=0):
    q, city = rng.normal(size=150), rng.integers(150, size=4000)
    chances = np.where(q[city] > 0, 0.8, 0.2)
    a = 1 * (rng.random(4000) < chances)
    frame = pd.DataFrame(
        {
            "place": list(map(label, city)),
            "action": a,
            "reward": a - 2 * q[city] + rng.normal(size=4000),
            "done": True,
        }
    )
    for place in range(n_numbers):
        frame.insert(0, f"x{place}", column := rng.normal(size=4000))
        frame["reward"] += column
    return read_log(frame), Always(1), np.where(q > 0, 0.2, 0.8).mean()


def zip_codes(rng):
    return cities(rng, lambda city: 10_000 + city * 7919 % 80_000)


def cities_and_a_number(rng):
    return cities(rng, n_numbers=1)


def zip_codes_and_a_number(rng):
    return cities(rng, lambda city: 10_000 + city * 7919 % 80_000, n_numbers=1)


def many_items(rng):
    q, items = rng.normal(size=1000), rng.integers(1000, size=20_000)
    good = np.argsort(q)[950]
    return (
        one_step(rng.normal(size=20_000), items, q[items] + rng.normal(size=20_000)),
        Always(good),
        q[good] - q.mean(),
    )


def drop_out(rng):
    kinds = rng.integers(2, size=600)
    lengths = np.where(kinds, rng.geometric(0.1, 600).clip(max=20), 20)
    owners = np.arange(600).repeat(lengths)
    steps, kind = np.concatenate([np.arange(length) for length in lengths]), kinds[owners]
    rewards, actions = 1 + 4 * kind + rng.normal(size=len(kind)), rng.integers(2, size=len(kind))
    return (
        Transitions(kind, actions, rewards, kind, np.zeros(len(kind)), steps == 19, episodes=owners),
        Always(1),
        0,
    )


def no_exploration(rng, share=0.0):
    x = rng.normal(size=(500, 21, 8))
    first = x[:, :-1, 0]
    a = 1 * np.where(rng.random(first.shape) < share, rng.random(first.shape) < 0.5, first > 0)
    rewards = first + a * (1 + 6 * first.clip(max=0)) + rng.normal(size=a.shape) / 2
    return (
        episodes(x[:, :11], a[:, :10], rewards[:, :10]),
        Always(1),
        10 * (1 - share / 2) * (0.5 - 6 / np.sqrt(2 * np.pi)) + 2.5 * share,
    )


def little_exploration(rng):
    return no_exploration(rng, 0.01)


def users(rng):
    effects, user, a = rng.normal(size=40), np.arange(4000) // 100, rng.integers(2, size=4000)
    frame = pd.DataFrame(
        {
            "user_id": user,
            "x": rng.normal(size=4000),
            "action": a,
            "reward": a * effects[user] + rng.normal(size=4000),
            "done": True,
        }
    )
    return read_log(frame), Always(1), 0


def learned_from_noise(rng):
    log = episodes(
        rng.integers(60, size=(300, 11)), rng.integers(4, size=(300, 10)), rng.normal(size=(300, 10))
    )
    return log, gym_lstd.lspi(log, gamma=0.9, seed=0).policy, 0


CASES = [
    delayed_effect,
    faint_effect,
    fixed_length,
    drift,
    hidden_coin,
    hidden_dose,
    cities,
    zip_codes,
    cities_and_a_number,
    zip_codes_and_a_number,
    many_items,
    drop_out,
    no_exploration,
    little_exploration,
    users,
    learned_from_noise,
]


def measure(case, seed):
    """The gain's error, whether its interval holds the truth, that interval's width, and CPU seconds."""
    log, target, truth = case(np.random.default_rng(seed))
    seconds, gain = cpu_seconds(lambda: gym_lstd.evaluate(target, log, progress=False).gain)
    low, high = gain.interval()
    return gain.value - truth, low <= truth <= high, high - low, seconds


if __name__ == "__main__":
    rows = []
    for case in [case for case in CASES if case.__name__ in (sys.argv[2:] or [case.__name__])]:
        errors, right, widths, seconds = np.transpose(
            [measure(case, seed) for seed in range(int(sys.argv[1]))]
        )
        rows.append(
            (
                case.__name__,
                errors.mean(),
                errors.std(),
                f"{right.sum():.0f}/{len(right)}",
                np.median(widths),
                np.median(seconds),
            )
        )
    print_table(["log", "mean error", "its spread", "right", "median width", "CPU s"], rows)
