"""Importance weighting, for logs that give the probability of each action."""

from dataclasses import dataclass, replace

import numpy as np

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting.sample import discounted_sums
from gym_lstd.evaluation.intervals import Estimate
from gym_lstd.transitions import Transitions

FEWEST_EPISODES = 30
_NEGLIGIBLE = 0.02


@dataclass(frozen=True, eq=False)
class Guide:
    """Guesses for each row that take noise out of the estimate. It is unbiased whatever they are.

    Attributes:
        state: the value of the row's state.
        taken, chosen: the value of its logged action, and that of the target's on average.
        later: the value of its next state, with one step fewer left.
    """

    state: FloatArray
    taken: FloatArray
    chosen: FloatArray
    later: FloatArray


def elapsed(log: Transitions) -> FloatArray:
    """The environment's steps since the start of each row's unbroken run."""
    return discounted_sums(log.durations, log.continues.astype(np.float64), ahead=False) - log.durations


class Weighting:
    """The rows that follow a start without a gap, weighted by how much likelier the target is to get there.

    Args:
        ratios: for each row, the target's chance of its action over the logger's.
    """

    def __init__(self, log: Transitions, ratios: FloatArray, estimand: Estimand) -> None:
        self._log, self._gamma, times = log, estimand.gamma, elapsed(log)
        self.steps_left = (estimand.horizon or np.inf) - times
        self._fading = estimand.gamma**times * (log.steps == log.positions()[0]) * (self.steps_left > 0)
        with np.errstate(over="ignore", invalid="ignore"):
            links = np.append(ratios[1:], 0) * log.continues
            self._after = np.nan_to_num(discounted_sums(ratios * log.starts, links, ahead=False)).clip(
                max=1e100
            )
        self._before = np.where(log.starts, 1, np.roll(self._after, 1))

    def is_reliable(self) -> bool:
        """Whether the weights average 1, as they must, and enough episodes share them to the end."""
        matters = self._fading > _NEGLIGIBLE
        weights = self._after[matters & ~(np.roll(matters, -1) & self._log.continues)]
        if not weights.any() or weights.sum() ** 2 < FEWEST_EPISODES * (weights @ weights):
            return False
        return bool(abs(weights.mean() - 1) <= _NEGLIGIBLE + 3 * weights.std() / np.sqrt(len(weights)))

    def estimate(self, guide: Guide, units: IntArray) -> Estimate:
        """The doubly robust estimate of Jiang and Li (2016), from one score for each episode."""
        log = self._log
        later = log.discounts(self._gamma) * guide.later * (self.steps_left > log.durations)
        errors = log.rewards + later - guide.taken
        gains = self._after * errors + self._before * (guide.chosen - guide.state)
        scores = np.bincount(log.pieces, self._fading * gains + log.starts * guide.state)
        estimate = Estimate.of(scores[log.pieces[log.starts]].astype(np.float64), units[log.starts])
        # One episode unlike those seen would come with a usual weight, and an error as large as any.
        weights = self._fading * self._after
        usual = weights @ weights / weights.sum() / log.starts.sum()
        return replace(estimate, unseen=(usual * max(-errors.min(), 0), usual * max(errors.max(), 0)))
