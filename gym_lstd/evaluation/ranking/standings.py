"""Mean returns and gaps of policies that have played more or fewer of the same seeds.

Each policy is held against the one that has played most, the reference. As far as their returns rise and fall
together, the luck of the policy's few seeds can be read from the reference and taken out. This is the
regression estimator of two-phase sampling.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.evaluation.intervals import Estimate
from gym_lstd.evaluation.ranking.result import Simultaneous

_PRIOR_EPISODES = 2  # what the other policies' slope counts for
_STEEPEST = 1.2  # a slope; rivals are much alike, so more is usually one outlier's doing
_BORROWED_FREEDOM = 4
_FEW_EPISODES = 5


class Standings:
    """From each policy's returns on the first seeds of one sequence. Each has at least one.

    Attributes:
        means: each policy's mean return, less the luck of its seeds.
        slopes: how far its return follows the reference's.
        squares: the sum of the squares of what that leaves unexplained.
    """

    def __init__(self, returns: Sequence[FloatArray]) -> None:
        self.returns = returns
        self.counts = counts = np.array([len(own) for own in returns])
        plain = np.array([own.mean() for own in returns])
        self.reference = reference = int(np.lexsort((-plain, -counts))[0])
        base = returns[reference]
        self.base_variance = float(base.var(ddof=1)) if len(base) > 1 else 0.0

        luck = np.array([base[:count].mean() for count in counts])
        sums = []
        for own, mean, lucky in zip(returns, plain, luck, strict=True):
            x, y = base[: len(own)] - lucky, own - mean
            sums.append((x @ x, x @ y, y @ y))
        xx, xy, self._yy = np.array(sums).T
        others = np.arange(len(counts)) != reference
        usual = np.clip(xy[others].sum() / (xx[others].sum() + self.base_variance or 1), 0, 1)
        prior = _PRIOR_EPISODES * self.base_variance
        self._weights = np.where(xx + prior > 0, xx + prior, np.inf)
        # A policy cannot follow the reference further than it varies itself.
        steepest = np.where(xx > 0, np.sqrt(self._yy / np.where(xx > 0, xx, 1)), 1)
        self.slopes = np.clip((xy + prior * usual) / self._weights, 0, np.minimum(steepest, _STEEPEST))
        self.slopes[reference] = 1
        self._fitted = xx / self._weights
        self._luck = luck - plain[reference]
        self.means: FloatArray = plain - self.slopes * self._luck
        self.squares: FloatArray = np.maximum(self._yy - 2 * self.slopes * xy + self.slopes**2 * xx, 0)
        self._correlations = self.slopes / np.where(steepest > 0, steepest, np.inf)

    def in_order(
        self, units: IntArray, unseen: Sequence[tuple[float, float]]
    ) -> Iterator[tuple[int, Estimate, Estimate | None]]:
        """Each policy's index, mean return and gap to the best, best first.

        The best is chosen from the data, so the gaps allow for every pair. All allow for having been stopped
        at the worst of the sizes that a race passes through.

        Args:
            units: the seeds.
            unseen: for each policy, how far down and up an episode unlike any seen would move its mean.
        """
        size = len(self.counts)
        looks = 1 + np.log2(self.counts.max()) / 2 if size > 2 else 1.0
        base = Estimate.of(self.returns[self.reference], units[: self.counts.max()])
        order = np.lexsort((-self.counts, -self.means)).tolist()
        best = order[0]
        ahead = self._cautious_residual(best, units)
        for index in order:
            mean = Estimate.combination([self._residual(index, units), base], [1, self.slopes[index]])
            mean = replace(mean, value=float(self.means[index]), unseen=unseen[index])
            behind = None
            if index != best:
                gap = Estimate.combination(
                    [ahead, self._cautious_residual(index, units), base],
                    [1, -1, self.slopes[best] - self.slopes[index]],
                )
                either = max(unseen[best][0], unseen[index][1]), max(unseen[best][1], unseen[index][0])
                gap = replace(gap, value=float(self.means[best] - self.means[index]), unseen=either)
                behind = Simultaneous.among(looks * size * (size - 1) / 2, gap)
            yield index, Simultaneous.among(looks * size, mean), behind

    def _residual(self, index: int, units: IntArray) -> Estimate:
        if index == self.reference:
            return Estimate.exactly(0.0)
        count = self.counts[index]
        scores = self.returns[index] - self.slopes[index] * self.returns[self.reference][:count]
        if count == 1:
            return Estimate.exactly(float(scores[0]), doubt=np.inf)
        freedom = max(count - 1 - self._fitted[index], 1.0)
        terms = (scores - scores.mean()) / np.sqrt(count * freedom)
        # An error in the slope counts as far as the policy's seeds were lucky.
        terms *= np.sqrt(1 + count * self._luck[index] ** 2 / self._weights[index])
        return Estimate(float(scores.mean()), terms, units[:count], freedom)

    def _cautious_residual(self, index: int, units: IntArray) -> Estimate:
        """The same, where a policy is taken to vary at least as it would if it were the reference's equal.

        Policies that are dropped early have few episodes, which can agree by chance. Those with very few are
        also taken to vary at least as the others do on average, and borrow some of their degrees of freedom.
        """
        own, count = self._residual(index, units), self.counts[index]
        borrowed = min(_BORROWED_FREEDOM, int(self.counts.sum() - len(self.counts) - (count - 1)))
        if index == self.reference or not borrowed:
            return own
        least = self.base_variance
        if count < _FEW_EPISODES:
            least = max(least, self._yy.sum() / (self.counts - 1).sum())
        least *= (1 - self._correlations[index]) ** 2 / count if count > 1 else 1
        variance = own.terms @ own.terms
        if variance >= least:
            return replace(own, doubt=0.0, freedom=own.freedom + borrowed * (count < _FEW_EPISODES))
        # Mirrored terms under names of their own have that variance, and claim neither skew nor pairing.
        terms = np.array([1, -1]) * np.sqrt((least - variance) / 2)
        return Estimate(
            own.value,
            np.append(own.terms, terms),
            np.append(own.units, [-2 * index - 1, -2 * index - 2]),
            count - 1 + borrowed,
        )
