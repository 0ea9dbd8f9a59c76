"""Tasks in which failure is planted in two or three of 50 coordinates, or comes at random.

Every coordinate follows the same autoregressive law, so only the failures tell the planted ones apart.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gym_lstd.data.episodes import Episode

N_COORDINATES = 50


@dataclass(frozen=True)
class Task:
    """An episode is doomed, with probability `bite`, at each step that it spends in the region.

    It then ends `delay` steps later, or runs to its `length` if that is None. With `at_start`, only the first
    state counts. Any episode may also fail by `chance`. `memory` is the correlation from step to step.
    """

    region: Callable
    n_planted: int
    length: int
    memory: float
    at_start: bool = False
    delay: int | None = None
    bite: float = 1.0
    chance: float = 0.0

    def episodes(self, n_steps, seed):
        """Episodes that fill `n_steps`, whether each failed, and the planted coordinates."""
        rng = np.random.default_rng(seed)
        planted = rng.choice(N_COORDINATES, self.n_planted, replace=False)
        episodes = []
        while n_steps > 0:
            episodes.append(self.episode(planted, rng))
            n_steps -= len(episodes[-1])
        return episodes, np.array([episode.terminated for episode in episodes]), set(planted.tolist())

    def episode(self, planted, rng):
        states = rng.normal(size=(self.length + 1, N_COORDINATES)).astype(np.float32)
        for step in range(self.length):
            states[step + 1] = self.memory * states[step] + (1 - self.memory**2) ** 0.5 * states[step + 1]
        exposed = states[: 1 if self.at_start else -1]
        bitten = np.flatnonzero(self.region(*exposed[:, planted].T) & (rng.random(len(exposed)) < self.bite))
        n = self.length if self.delay is None or not len(bitten) else min(bitten[0] + self.delay, self.length)
        failed = bool(len(bitten)) or rng.random() < self.chance
        rewards = np.zeros(n)
        rewards[-1] = -failed
        return Episode(states[: n + 1], np.zeros(n, dtype=int), rewards, failed)


TUNED = {
    "start, corner of 2": Task(lambda a, b: (a > 0.2) & (b < 0), 2, 50, 0.9, at_start=True),
    "start, corner of 3, noisy": Task(
        lambda a, b, c: (a > -0.2) & (b < 0.2) & (c > 0), 3, 20, 0.9, at_start=True, bite=0.85, chance=0.05
    ),
    "start, corner of 2, 100 episodes": Task(lambda a, b: (a > 0) & (b > 0), 2, 100, 1.0, at_start=True),
    "path, corner of 2, fails at once": Task(lambda a, b: (a > 1.2) & (b < -1.2), 2, 50, 0.9, delay=1),
    "path, corner of 3, fails at once": Task(
        lambda a, b, c: (a > 0.8) & (b < -0.8) & (c > 0.8), 3, 50, 0.9, delay=1
    ),
    "path, corner of 3, fails 10 steps on": Task(
        lambda a, b, c: (a > 0.7) & (b < -0.7) & (c > 0.7), 3, 40, 0.95, delay=10, chance=0.03
    ),
    "path, corner of 2, no memory, fails at the end": Task(lambda a, b: (a > 1.3) & (b > 1.3), 2, 30, 0.0),
    "path, corner of 2, 20% a step": Task(lambda a, b: (a > 0.9) & (b > 0.9), 2, 60, 0.9, delay=1, bite=0.2),
    "start, disc": Task(lambda a, b: (a - 0.8) ** 2 + (b + 0.5) ** 2 < 1, 2, 25, 0.95, at_start=True),
    "path, either side": Task(lambda a, b: (abs(a) > 1.5) & (b > 1), 2, 50, 0.95, delay=5, bite=0.5),
}

UNTUNED = {
    "start, band and edge, noisy": Task(
        lambda a, b: (abs(a) < 0.8) & (b > 0.1), 2, 40, 0.9, at_start=True, bite=0.8, chance=0.05
    ),
    "path, corner of 2, noisy": Task(
        lambda a, b: (a < -1) & (b > 1), 2, 40, 0.9, delay=8, bite=0.6, chance=0.05
    ),
    "start, two bands": Task(
        lambda a, b: (abs(a - 0.3) < 0.7) & (abs(b + 0.4) < 0.7), 2, 40, 0.8, at_start=True
    ),
    "start, opposite signs": Task(lambda a, b: a * b < -0.3, 2, 20, 0.9, at_start=True),
    "start, slope of 3": Task(lambda a, b, c: a + b - c > 1.2, 3, 20, 0.9, at_start=True),
    "one step, corner of 3, rare": Task(
        lambda a, b, c: (a > 0.5) & (b > 0.5) & (c < -0.5), 3, 1, 0.0, bite=0.7, chance=0.02
    ),
    "path, ball of 3": Task(
        lambda a, b, c: (a - 1) ** 2 + (b - 1) ** 2 + (c + 1) ** 2 < 0.8, 3, 40, 0.9, delay=3
    ),
    "path, slope of 2": Task(lambda a, b: a - b > 3, 2, 50, 0.9, delay=1),
    "path, corner of 3, fails at the end": Task(
        lambda a, b, c: (a > 0.7) & (b > 0.7) & (c > 0.7), 3, 40, 0.9
    ),
    "path, corner of 2, 100 episodes": Task(lambda a, b: (a > 1) & (b > 1), 2, 120, 0.98, delay=20),
}


def at_random(kind, length, seed, n_steps=10_000):
    """Episodes whose failure has nothing to do with their states, and whether each failed.

    It comes by the toss of a "coin", or it is to end "early", or to last "long".
    """
    rng = np.random.default_rng(seed)
    episodes, failed = [], []
    while n_steps > 0:
        n = (
            length
            if kind == "coin"
            else min(rng.geometric((0.3 if kind == "early" else 1.2) / length), length)
        )
        episodes.append(Task(np.isinf, 1, n, 0.9).episode([0], rng))
        failed.append({"coin": rng.random() < 0.25, "early": n < length, "long": n == length}[kind])
        n_steps -= n
    return episodes, np.array(failed)
