"""Mean returns and gaps of policies that have played more or fewer of the same seeds.

Each policy is held against the one that has played most, the reference. As far as their returns rise and fall
together, the luck of the policy's few seeds can be read from the reference and taken out. This is the
regression estimator of two-phase sampling.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.inference import Estimate, Simultaneous

_PRIOR_EPISODES = 2  # what the other policies' slope counts for
_STEEPEST = 1.2  # a slope; rivals are much alike, so more is usually one outlier's doing
_FEW_EPISODES = 4
_MOST_BORROWED_FREEDOM = 20
_USUAL_RISK = 0.05


class Standings:
    """From each policy's returns on the first seeds of one sequence. Each has at least one.

    Attributes:
        means: each policy's mean return, less the luck of its seeds.
        slopes: how far its return follows the reference's.
        squares: the sum of the squares of what that leaves unexplained.
        typical_variance: the variance of that, over all policies.
    """

    def __init__(self, returns: Sequence[FloatArray]) -> None:
        self.returns = returns
        self.counts = counts = np.array([len(own) for own in returns])
        plain = np.array([own.mean() for own in returns])
        self.reference = reference = int(np.lexsort((-plain, -counts))[0])
        base = returns[reference]
        self._base_variance = float(base.var(ddof=1)) if len(base) > 1 else 0.0

        luck = np.array([base[:count].mean() for count in counts])
        sums = []
        for own, mean, lucky in zip(returns, plain, luck, strict=True):
            x, y = base[: len(own)] - lucky, own - mean
            sums.append((x @ x, x @ y, y @ y))
        xx, xy, yy = np.array(sums).T
        others = np.arange(len(counts)) != reference
        usual = np.clip(xy[others].sum() / (xx[others].sum() + self._base_variance or 1), 0, 1)
        prior = _PRIOR_EPISODES * self._base_variance
        self._weights = np.where(xx + prior > 0, xx + prior, np.inf)
        # A policy cannot follow the reference further than it varies itself.
        steepest = np.where(xx > 0, np.sqrt(yy / np.where(xx > 0, xx, 1)), 1).clip(max=_STEEPEST)
        self.slopes = np.clip((xy + prior * usual) / self._weights, 0, steepest)
        self.slopes[reference] = 1
        self._luck = luck - plain[reference]
        self.means: FloatArray = plain - self.slopes * self._luck
        self.squares: FloatArray = np.maximum(yy - 2 * self.slopes * xy + self.slopes**2 * xx, 0)
        self._freedom = np.where(others, counts - 1 - xx / self._weights, 0)
        pooled = self._freedom.sum()
        self.typical_variance = float(self.squares.sum() / pooled) if pooled else self._base_variance

    def in_order(
        self, units: IntArray, unseen: Sequence[tuple[float, float]]
    ) -> Iterator[tuple[int, Estimate, Estimate | None]]:
        """Each policy's index, mean return and gap to the best, best first.

        The data chose the best, so the gaps allow for every pair. All intervals allow for a policy having
        been left at the worst of the sizes that a race passes through.

        Args:
            units: the seeds.
            unseen: for each policy, how far down and up an episode unlike any seen would move its mean.
        """
        size = len(self.counts)
        looks = 1 + np.log2(self.counts.max()) / 2 if size > 2 else 1.0
        pairs = looks * size * (size - 1) / 2
        base = Estimate.of(self.returns[self.reference], units[: self.counts.max()])
        best, *others = np.lexsort((-self.counts, -self.means)).tolist()
        ahead, worst = self._cautious_residual(best, units), min(own.min() for own in self.returns)
        yield best, self._mean_return(best, base, units, unseen[best], looks * size), None
        for index in others:
            # It may have episodes of a kind not yet shown: as bad as any, or as good as the best's.
            lead = float(self.means[best] - self.means[index])
            unshown = 1 - _USUAL_RISK ** (1 / self.counts[index])
            fall, rise = unshown * (self.means[index] - worst), unshown * lead
            down, up = unseen[index]
            own = max(down, _step(fall, looks * size)), max(up, _step(rise, looks * size))
            # A gap needs only one claim's room for the unseen: among equals, it shows in the others.
            narrowing = max(rise, -np.log(_USUAL_RISK) * max(unseen[best][0], up))
            widening = max(fall, -np.log(_USUAL_RISK) * max(unseen[best][1], down))
            gap = Estimate.combination(
                [ahead, self._cautious_residual(index, units), base],
                [1, -1, self.slopes[best] - self.slopes[index]],
            )
            gap = replace(gap, value=lead, unseen=(_step(narrowing, pairs), _step(widening, pairs)))
            yield (
                index,
                self._mean_return(index, base, units, own, looks * size),
                Simultaneous.among(pairs, gap),
            )

    def _mean_return(
        self, index: int, base: Estimate, units: IntArray, unseen: tuple[float, float], claims: float
    ) -> Estimate:
        """From the policy's own spread, or from the others' too if it has very few episodes."""
        ways = [self._residual, self._cautious_residual][: 1 + int(self.counts[index] <= _FEW_EPISODES)]
        means = (Estimate.combination([way(index, units), base], [1, self.slopes[index]]) for way in ways)
        choices = [
            Simultaneous.among(
                claims * len(ways), replace(mean, value=float(self.means[index]), unseen=unseen)
            )
            for mean in means
        ]
        return min(choices, key=lambda mean: np.ptp(mean.interval()))

    def _residual(self, index: int, units: IntArray) -> Estimate:
        """The mean of what the reference leaves unexplained."""
        if index == self.reference:
            return Estimate.exactly(0.0)
        count, freedom = self.counts[index], max(self._freedom[index], 1.0)
        scores = self.returns[index] - self.slopes[index] * self.returns[self.reference][:count]
        if count == 1:
            return Estimate.exactly(float(scores[0])).unknown()
        terms = (scores - scores.mean()) * np.sqrt(self._leverage(index) / freedom)
        return Estimate(float(scores.mean()), terms, units[:count], freedom)

    def _leverage(self, index: int) -> float:
        """The variance of the mean over that of one episode. The slope's error counts as far as luck did."""
        return float(1 / self.counts[index] + self._luck[index] ** 2 / self._weights[index])

    def _cautious_residual(self, index: int, units: IntArray) -> Estimate:
        """The same, for a policy taken to vary at least as it would if it were the reference's equal.

        Few episodes can agree by chance. With very few, it is also taken to vary at least as the others do.
        That much of its variance is known from many episodes, and brings their degrees of freedom.
        """
        own, count = self._residual(index, units), self.counts[index]
        borrowed = min(self.counts.sum() - len(self.counts) - (count - 1), _MOST_BORROWED_FREEDOM)
        if index == self.reference or count == 1 or not borrowed:
            return own
        least = self._leverage(index) * max(
            self._base_variance * max(1 - self.slopes[index], 0) ** 2,
            self.typical_variance * min(_FEW_EPISODES / count, 1) ** 2,
        )
        variance = own.terms @ own.terms
        if variance > least:
            own_freedom = own.freedom + 2 * (count <= _FEW_EPISODES)
            freedom = variance**2 / (least**2 / borrowed + (variance - least) ** 2 / own_freedom)
            return replace(own, freedom=max(freedom, own.freedom))
        # Mirrored terms under names of their own add that variance, and claim neither skew nor pairing.
        extra = np.array([1, -1]) * np.sqrt((least - variance) / 2)
        names = np.append(own.units, [-2 * index - 1, -2 * index - 2])
        return Estimate(own.value, np.append(own.terms, extra), names, max(borrowed, count - 1))


def _step(reach: float, claims: float) -> float:
    """The `unseen` that stretches a 95% interval this far, when it is one of so many."""
    return float(reach / np.log(claims / _USUAL_RISK))
