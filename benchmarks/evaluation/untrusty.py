"""Environments that mislead an evaluation, and how often its interval is right, wrong or refused.

python -m benchmarks.evaluation.untrusty [RUNS]
"""

import itertools
import sys
from collections import Counter

import gymnasium as gym
import numpy as np

import gym_lstd
from benchmarks.harness import print_table
from gym_lstd.errors import UnsupportedError
from gym_lstd.policies import Policy


class Batched(Policy):
    """Acts on batches, as a model does, so that it is played in several copies of an environment."""

    def act(self, observations, rng, masks=None):
        return np.zeros(len(observations), int)


class Paying(gym.Env):
    """Episodes of `length` steps, each of which pays `pay(action)`. It observes only the step."""

    observation_space = gym.spaces.Box(0, 1e6, (1,))
    action_space = gym.spaces.Discrete(2)
    length = 20

    def begin(self):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.begin()
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), self.pay(action), self.t == self.length, False, {}


class SelfSeeded(Paying):
    def __init__(self, own_seed=0):
        self.rng = np.random.default_rng(own_seed)

    def pay(self, action):
        return 4 * self.rng.normal()


class SelfSeededOutOfReach(Paying):
    def __init__(self, own_seed=0):
        self.draw = np.random.default_rng(own_seed).normal

    def pay(self, action):
        return 4 * self.draw()


class Scenarios(Paying):
    """`reset` takes the next of some levels, which pays over the episode, or all at its end."""

    def __init__(self, levels=range(2000), scale=40 / 1999, noise=1.0, at_end=False, length=20):
        self.levels, self.scale, self.noise = itertools.cycle(levels), scale, noise
        self.at_end, self.length = at_end, length

    def begin(self):
        self.level = self.scale * next(self.levels)

    def pay(self, action):
        share = self.t == self.length if self.at_end else 1 / self.length
        return share * self.level + self.noise * self.np_random.normal()


class SlowLevel(Paying):
    level = 0.0

    def pay(self, action):
        self.level += 5e-5 * (1 - self.level) + 0.002 * self.np_random.normal()
        return self.level + self.np_random.normal()


class RareLoss(Paying):
    length = 100

    def pay(self, action):
        return 0.1 * self.np_random.normal() - 200 * (self.np_random.random() < 0.0002)


class Cliff(Paying):
    """Action 0 crashes from 3% of the starts, and action 1 from those and a further 0.5%."""

    length = 1

    def begin(self):
        self.start = self.np_random.random()

    def pay(self, action):
        return self.np_random.normal() - 100 * (self.start < 0.03 + 0.005 * action)


def paired(seed):
    safer, bolder = (gym_lstd.evaluate(lambda _, a=a: a, Cliff, seed=seed, n_episodes=100) for a in (0, 1))
    return bolder.mean_return - safer.mean_return


def played(make, **options):
    return lambda seed: gym_lstd.evaluate(Batched(), lambda: make(seed), seed=seed, **options).mean_return


def shuffled(seed):
    return Scenarios(np.random.default_rng(seed).permutation(2000))


CASES = {
    "seeds its own generator": (played(lambda _: SelfSeeded()), 0),
    "the same, out of our reach": (played(SelfSeededOutOfReach), 0),
    "2,000 sorted scenarios": (played(lambda _: Scenarios()), 20),
    "the same, under much noise": (played(lambda _: Scenarios(noise=20)), 20),
    "the same, in 41 levels": (played(lambda _: Scenarios(np.arange(2050) // 50, 1)), 20),
    "the same, paid after 200 steps": (played(lambda _: Scenarios(at_end=True, length=200)), 20),
    "2,000 shuffled scenarios": (played(shuffled), 20),
    "a cycle of 10 cases": (played(lambda _: Scenarios(range(10), 1)), 4.5),
    "a slow level": (played(lambda _: SlowLevel()), 20),
    "a rare loss, with precision=5": (played(lambda _: RareLoss(), precision=5), -4),
    "a paired difference in rare crashes": (paired, -0.5),
}


def verdicts(name, seeds):
    run, truth = CASES[name]
    counts = Counter()
    for seed in seeds:
        try:
            low, high = run(seed).interval()
            counts["right" if low <= truth <= high else "wrong"] += 1
        except UnsupportedError:
            counts["refused"] += 1
    return counts


if __name__ == "__main__":
    seeds, kinds = (
        range(1000, 1000 + int(sys.argv[1] if sys.argv[1:] else 100)),
        ["right", "refused", "wrong"],
    )
    print_table(
        ["environment", *kinds], ([name, *map(verdicts(name, seeds).__getitem__, kinds)] for name in CASES)
    )
