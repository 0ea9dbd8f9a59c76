"""Whether an environment's episodes are independent draws, as every interval takes them to be.

If an episode follows from its seed and its actions alone, then those of different seeds are independent. So
the first is played again, early and at the end. An environment that does not repeat it has luck or memory
that we cannot seed. Its copies might then repeat each other, so only one is used, and its returns are tested
for dependence on their order.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.data.episodes import Episode
from gym_lstd.data.loop import Order, Played
from gym_lstd.data.monitors import totals_of, with_monitored_total
from gym_lstd.data.pool import Pool
from gym_lstd.data.replaying import replayed
from gym_lstd.data.runner import Runner, as_orders
from gym_lstd.errors import UnsupportedError
from gym_lstd.policies import RandomPolicy

EARLY_STEPS, LATE_STEPS = 100, 1000  # the most of each replay, which bound its cost
_FALSE_ALARMS = 1e-3  # for each of the two tests of order
_REPEATED_SEEDS = 16  # the fewest at which that rate allows one change of sign among the differences
_MOST_RESETS = 2000

NOTE = (
    "The environment's episodes do not follow from their seeds, so they cannot be replayed. Their returns "
    "show no dependence on their order."
)


@dataclass
class IndependenceCheck:
    """What is known of one environment. A runner's episodes are played through it, or shown to `note`.

    Attributes:
        repeats: whether every replay so far has come out the same.
        drifts: whether the returns have been refused for depending on their order.
        n_steps: the steps that replays have taken.
    """

    repeats: bool = True
    drifts: bool = False
    n_steps: int = 0
    _copies_tried: bool = False
    _copies_differ: bool = False
    _first: Episode | None = None
    _orders: list[Order] = field(default_factory=list)
    _rewards: list[FloatArray] = field(default_factory=list)

    def attempt(self, runner: Runner, seeds: Sequence[int], limits: ArrayLike) -> Played:
        """`runner.attempt`, with the early replay before any copy of the environment is used."""
        limits, played, done = np.broadcast_to(limits, len(seeds)), Played(), 0
        runner.one_copy = self.needs_one_copy(runner)
        if not self._copies_tried and _uses_copies(runner):
            self._copies_tried = True
            # Alone, so that global generators serve it as they will its replays. A vector keeps one twin.
            done = runner.width - 1 if runner.pool.vector else 1
            played = self.note(runner.attempt(seeds[:done], limits[:done]), seeds[:done], limits[:done])
            if played.error:
                return played
            if not self.replay_first(runner, EARLY_STEPS, in_second_copy=True):
                runner.one_copy = self.needs_one_copy(runner)
                if runner.one_copy:  # the replays have come between it and the next
                    played, done = Played(), 0
                    self.forget()
        if done < len(seeds):
            played.add(
                self.note(runner.attempt(seeds[done:], limits[done:]), seeds[done:], limits[done:]), done
            )
        return played

    def try_copies(self, runner: Runner) -> None:
        """The early replay, on steps played for it alone. It happens once, and no monitor sees it."""
        if not self._copies_tried and _uses_copies(runner):
            with runner.pool.unrecorded():
                self.attempt(
                    runner, range(max(runner.width - 1, 1) if runner.pool.vector else 1), EARLY_STEPS
                ).raise_error()
        self._copies_tried = True
        self.forget()

    def note(self, played: Played, seeds: Sequence[int], limits: ArrayLike) -> Played:
        orders = as_orders(seeds, limits)
        for number in sorted(played.episodes):
            self._first = self._first or played.episodes[number]
            self._orders.append(orders[number])
            self._rewards.append(played.episodes[number].rewards)
        return played

    def forget(self) -> None:
        """Drop the episodes, and keep what they have shown."""
        self._first, self._orders, self._rewards = None, [], []

    def needs_one_copy(self, runner: Runner) -> bool:
        """Members of a vector that part ways from one seed have luck of their own, and all may play."""
        self._copies_differ |= runner.pool.twins_differ
        return not (self.repeats or self._copies_differ)

    def replay_first(self, runner: Runner, most_steps: int, in_second_copy: bool = False) -> bool:
        """Play the first episode again, unless an earlier replay has failed. Returns `repeats`."""
        if self.repeats and self._first is not None:
            self.repeats = not runner.pool.twins_differ and self._comes_again(runner, self._first, most_steps)
            if in_second_copy and runner.pool.size > 1 and not runner.pool.vector:
                with runner.pool.second_copy_first():
                    self.replay_first(runner, most_steps)
        return self.repeats

    def _comes_again(self, runner: Runner, first: Episode, most_steps: int) -> bool:
        # A monitor out of reach rescales only whole episodes.
        is_whole = bool(runner.pool.vector and runner.pool.monitored and totals_of(first))
        seed, limit = self._orders[0].seed or 0, len(first) if is_whole else min(most_steps, len(first))
        again = replayed(runner.pool, first, seed, limit)
        if is_whole:
            again.episodes = {number: with_monitored_total(one) for number, one in again.episodes.items()}
        if self._is_like(first, again):
            return True
        # The policy may share a generator with the environment. Twice, as two cases may take turns.
        with runner.pool.unrecorded():
            return all(self._is_like(first, runner.attempt([seed], limit)) for _ in range(2))

    def _is_like(self, first: Episode, played: Played) -> bool:
        played.raise_interrupt()
        self.n_steps += sum(map(len, played.in_order()))
        return not played.error and _begins(first, played.episodes[0])

    def confirm(self, runner: Runner, most_steps: int = LATE_STEPS) -> bool:
        """At the end. False if all must be played anew, since copies may have repeated each other."""
        used_copies = _uses_copies(runner)
        if self.repeats and runner.has_workers:
            # Workers' environments are gone, so ours must first get as far as they did.
            runner.starts([order.seed or 0 for order in self._orders[:_MOST_RESETS]])
        if self.replay_first(runner, most_steps):
            return True
        if used_copies and self.needs_one_copy(runner):
            self.forget()
            return False
        self.require_no_drift(runner)
        return True

    def require_no_drift(self, runner: Runner) -> None:
        """Refuse returns that depend on when they were played."""
        shortest = min(order.limit for order in self._orders)
        returns = np.array([rewards[:shortest].sum() for rewards in self._rewards])
        self.drifts = _blocks_differ(returns) or self._changes_persist(runner, returns, shortest)
        if self.drifts:
            raise UnsupportedError(
                "Something survives the environment's reset, such as a place in a list of scenarios or a "
                "level that moves slowly: one seed pays differently each time, and returns drift in the "
                "order of play. So these episodes are no fair sample of any mean. Make reset draw the "
                "scenario and the whole state from self.np_random."
            )

    def _changes_persist(self, runner: Runner, returns: FloatArray, limit: int) -> bool:
        """A test of runs on how much more each of the first seeds pays, when it is played again.

        Without memory, each change is as likely to be up as down, whatever the last one was.
        """
        count = min(len(returns), _REPEATED_SEEDS)
        seeds = [self._orders[turn % count].seed or 0 for turn in range(_REPEATED_SEEDS)]
        paid, signs, turns = returns[:count], np.zeros(0), 0
        with runner.pool.unrecorded():
            for first in range(0, len(seeds), runner.width):
                episodes = runner.play(seeds[first : first + runner.width], limit)
                self.n_steps += sum(map(len, episodes))
                paid = np.append(paid, [episode.total_reward for episode in episodes])
                signs = np.sign(paid[count:] - paid[:-count])
                turns = int(np.count_nonzero(np.diff(signs := signs[signs != 0])))
                if bdtr(turns, len(seeds) - 1, 0.5) >= _FALSE_ALARMS:
                    return False  # however the others come out
        return len(signs) > 1 and bool(bdtr(turns, len(signs) - 1, 0.5) < _FALSE_ALARMS)


def follows_seeds(pool: Pool) -> bool:
    """Whether some random steps come out the same again, in the same copy of an id and in another."""
    runner, check = (
        Runner(pool, RandomPolicy(pool.action_space), np.random.default_rng(0)),
        IndependenceCheck(),
    )
    check.note(runner.attempt([0], EARLY_STEPS), [0], EARLY_STEPS).raise_interrupt()
    return check.replay_first(runner, EARLY_STEPS, in_second_copy=True)


def _uses_copies(runner: Runner) -> bool:
    return runner.width > 1 or runner.has_workers


def _begins(episode: Episode, replay: Episode) -> bool:
    """Whether the replay is the episode, as far as the replay was meant to go."""
    n = len(replay)
    return (
        n <= len(episode)
        and replay.terminated == (episode.terminated and n == len(episode))
        and np.array_equal(replay.rewards, episode.rewards[:n])
        and bool(
            spaces.equal_rows(replay.observations, spaces.take(episode.observations, slice(n + 1))).all()
        )
    )


def _blocks_differ(returns: FloatArray) -> bool:
    """Kruskal and Wallis's test, among as many blocks of successive episodes as each has episodes."""
    from scipy.stats import kruskal

    blocks = np.array_split(returns, math.isqrt(len(returns)))
    return bool(len(blocks) > 1 and np.ptp(returns) > 0 and kruskal(*blocks).pvalue < _FALSE_ALARMS)
