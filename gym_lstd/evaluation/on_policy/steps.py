"""The mean return of episodes of which some were cut short, without the Markov property.

The estimate adds up, step by step, the share of episodes still running times their mean reward (Kaplan and
Meier, 1958). An episode whose recording stopped hands its weight to those that carry on, and most to those
in states like its own (Robins and Finkelstein, 2000). If none stopped, this is the plain mean of the returns.
"""

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting.sample import Starts
from gym_lstd.evaluation.on_policy.extremes import Course
from gym_lstd.inference import Estimate
from gym_lstd.models.censoring import censoring_weights
from gym_lstd.transitions import Ending, Transitions
from gym_lstd.transitions.returns import discounted_sums

# A step counts while its rows are many, or stand in for only a few episodes each.
_MANY_ROWS = 30
_HEAVIEST_ROW = 3.0
_NOTABLE_WEIGHT = 0.05
_NOTABLE_SHARE, _FEWEST_ENDINGS = 0.02, 5


class StepWeights:
    """A weight for each row of a batch that has starts, such that `weights @ rewards` is the mean return.

    Attributes:
        reach: how many steps the episodes show.
        left_over: for each row, the weight of what follows it where no episode shows that.
    """

    def __init__(
        self, batch: Transitions, units: IntArray, estimand: Estimand, usable: BoolArray | None = None
    ) -> None:
        self.batch, self.units, self.estimand = batch, units, estimand
        self.count = int(batch.starts.sum())
        known = batch.steps >= 0 if usable is None else usable
        self.rows = rows = np.flatnonzero(known & (batch.steps < (estimand.horizon or np.inf)))
        self.steps = steps = batch.steps[rows]
        discounts = estimand.discounts(batch)[rows]
        # A time limit may depend on the state, so no other episode can stand in for what follows it.
        leaves = batch.endings[rows] == Ending.TIME_LIMIT

        self._lags = self._option_lags()[rows] * censoring_weights(batch, rows, (discounts > 0) & ~leaves)
        shares = self._lags / np.bincount(steps, self._lags)[steps]
        counts = np.append(np.bincount(steps), 0)
        running = np.append(1, np.cumprod(self._by_step(discounts * ~leaves)))
        light = running * counts[0] <= _HEAVIEST_ROW * counts
        self.reach = reach = int(np.argmin((counts > 0) & (light | (counts >= _MANY_ROWS))))
        leaves = (leaves | (steps == reach - 1)) & (discounts > 0)

        # Where the next state was not recorded, what is left over begins a step earlier.
        self._early = leaves & ~batch.next_known[rows]
        self._rewards = np.where(self._early, 0, batch.rewards[rows])
        self._onward, self._beyond = discounts * ~leaves, np.where(self._early, 1, discounts * leaves)
        self.weights, self.left_over = np.zeros((2, len(batch)))
        self.weights[rows] = running[steps] * shares * (steps < reach)
        self.left_over[rows] = self.weights[rows] * self._beyond

    def _option_lags(self) -> FloatArray:
        """How much more each row is discounted than its step implies, because of the options before it."""
        extra = self.batch.durations - 1
        if not extra.any():
            return np.ones(len(extra))
        earlier = extra.cumsum() - extra
        lags = self.estimand.gamma ** (earlier - earlier[np.arange(len(extra)) - self.batch.positions()[0]])
        return np.asarray(lags + 1e-300)

    def _by_step(self, values: FloatArray) -> FloatArray:
        """The mean of a value over the rows of each step."""
        totals, sizes = (np.bincount(self.steps, part) for part in (self._lags * values, self._lags))
        return np.asarray(totals / np.where(sizes > 0, sizes, 1))

    def cut_states(self) -> Starts | None:
        """The states from which the episodes do not show the way on; None if they are whole."""
        weights = self.left_over[self.rows]
        if not (cut := weights > 0).any():
            return None
        rows, early, shares = self.rows[cut], self._early[cut], weights[cut] / weights.sum()
        both = spaces.concatenate(
            [spaces.take(side, rows) for side in (self.batch.next_observations, self.batch.observations)]
        )
        observations = spaces.take(both, np.arange(len(rows)) + early * len(rows))
        horizon, taken = self.estimand.horizon, round(shares @ (self.steps[cut] + ~early))
        return Starts(observations, self.units[rows], shares, None if horizon is None else horizon - taken)

    def estimate(self, beyond: float) -> tuple[Estimate, Course]:
        """The mean return if the cut states are worth `beyond`, and how the episodes went."""
        steps, weights = self.steps, self.weights[self.rows]
        rewards = self._rewards + self._beyond * beyond
        to_go = discounted_sums(
            self._by_step(rewards)[: self.reach], self._by_step(self._onward)[: self.reach]
        )
        to_go = np.append(to_go, np.zeros(steps.max() + 2 - len(to_go)))
        errors = rewards + self._onward * to_go[steps + 1] - to_go[steps]
        units, episodes = np.unique(self.units[self.rows], return_inverse=True)
        terms, lengths = (
            np.bincount(episodes, part).astype(np.float64) for part in (weights * errors, weights)
        )
        estimate = Estimate.of_terms(float(to_go[0]), terms, units, self.count - 1)
        progress = np.bincount(steps, weights * self._rewards)[: self.reach].cumsum()
        course = Course(
            returns=to_go[0] + len(terms) * terms,
            lengths=self.count * lengths,
            rewards=self.batch.rewards[self.weights >= _NOTABLE_WEIGHT * weights.max()],
            progress=np.append(progress, to_go[0]),
            halfway=float(np.average(progress, weights=np.bincount(steps, weights)[: self.reach])),
            n_terminated=int(self.batch.terminated.sum()),
            reward_range=(float(self.batch.rewards.min()), float(self.batch.rewards.max())),
            longest=np.nan_to_num(self.estimand.discounted_steps(), posinf=0),
        )
        return estimate, course


def whole_episodes(batch: Transitions, units: IntArray, estimand: Estimand) -> tuple[IntArray, FloatArray]:
    """The last row of each episode that was seen whole, and the share of all episodes that it stands for."""
    unbroken = batch.steps == batch.positions()[0]
    undiscounted = Estimand(horizon=estimand.horizon, as_played=estimand.as_played)
    weights = StepWeights(batch, units, undiscounted, unbroken).weights
    lasts = np.flatnonzero((weights > 0) & (undiscounted.discounts(batch) == 0))
    return lasts, weights[lasts]


def by_renewal(batch: Transitions, units: IntArray, estimand: Estimand) -> Estimate | None:
    """The mean return as the rewards seen for each ending seen, where lost rows have left the steps unknown.

    Rows that are lost at random thin both alike, so no episode need be whole.
    """
    ends = np.flatnonzero(batch.terminated | (batch.endings == Ending.TIME_LIMIT))
    is_whole_sum = estimand.gamma == 1 and (
        estimand.as_played or estimand.horizon in (None, batch.time_limit)
    )
    if not is_whole_sum or np.mean(batch.steps < 0) < _NOTABLE_SHARE or len(ends) < _FEWEST_ENDINGS:
        return None
    return Estimate.of(np.diff(batch.rewards.cumsum()[ends], prepend=0), units[ends])
