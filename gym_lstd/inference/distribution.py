"""Quantiles of the episode return and the mean of its worst share, with intervals."""

import numbers
from dataclasses import dataclass

import numpy as np

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.inference.estimate import Estimate, checked_level, sums_by

_DRAWS = 4000
_RECORDS = 5
_LEAP = 10.0  # standard errors of the mean
_MOST_GROUPS = 300


@dataclass(frozen=True, eq=False, repr=False)
class _Drawn(Estimate):
    """An estimate whose interval is read from draws of it, with one unseen episode at either extreme."""

    lows: FloatArray | None = None
    highs: FloatArray | None = None

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        assert self.lows is not None
        assert self.highs is not None
        risk = (1 - checked_level(level)) / 2
        low = min(np.quantile(self.lows, risk, method="lower"), self.value - self.unseen[0])
        high = max(np.quantile(self.highs, 1 - risk, method="higher"), self.value + self.unseen[1])
        return max(float(low), self.bounds[0]), min(float(high), self.bounds[1])


@dataclass(frozen=True, eq=False)
class Distribution:
    """The returns of some episodes, as a sample of all that the policy might have.

    Intervals come from Rubin's (1981) Bayesian bootstrap with one more episode, unlike any seen, at the end
    that matters (Gaffke, 2005). For a quantile this is the exact interval of the order statistics.

    Attributes:
        weights: of the episodes; they add up to 1.
        units: which episodes they are, as in `Estimate`.
        count: how many independent episodes they are worth.
        below, above: how far from their mean an unseen episode might pay.
        bounds: what no return passes.
    """

    returns: FloatArray
    weights: FloatArray
    units: IntArray
    count: float
    below: float
    above: float
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def quantile(self, share: float) -> Estimate:
        """The least return at or below which this share of the episodes falls."""
        return self._estimate(_checked_share(share), is_quantile=True)

    def cvar(self, share: float) -> Estimate:
        """The mean return of the worst episodes, this share of them."""
        return self._estimate(_checked_share(share), is_quantile=False)

    def _estimate(self, share: float, is_quantile: bool) -> Estimate:
        order = np.argsort(self.returns, kind="stable")
        returns, weights = self.returns[order], self.weights[order]
        statistic = _quantile if is_quantile else _cvar
        edge, value = (float(f(returns, weights[np.newaxis], share)[0]) for f in (_quantile, statistic))

        points, masses = self._grouped(returns, weights, share)
        draws = np.random.default_rng(0).standard_gamma(
            np.append(masses * self.count, 1), (_DRAWS, len(points) + 1)
        )
        draws /= draws.sum(axis=1, keepdims=True)
        mean = weights @ returns
        # The next record may fall well beyond the last.
        leap = _LEAP * returns.std() / np.sqrt(self.count)
        lowest = min(mean - self.below, returns[0] - max(np.ptp(returns[:_RECORDS]), leap))
        highest = max(mean + self.above, returns[-1] + max(np.ptp(returns[-_RECORDS:]), leap))
        lowest, highest = np.clip([lowest, highest], *self.bounds)
        lows = statistic(np.append(lowest, points), np.roll(draws, 1, axis=1), share)
        highs = statistic(np.append(points, highest), draws, share)

        # Differences need each episode's influence, here scaled to the spread of the draws.
        influence = (self.returns > edge) * 1.0 if is_quantile else np.minimum(self.returns, edge)
        terms = self.weights * (influence - self.weights @ influence)
        error = np.concatenate([lows, highs]).std()
        units, terms = sums_by(self.units, terms)
        size = np.sqrt(terms @ terms)
        return _Drawn(
            value,
            terms * (error / size if size else 0),
            units,
            freedom=max(self.count - 1, 1),
            fit_variance=0.0 if size else float(error**2),
            unseen=(self.below / (self.count + 1) ** 2, self.above / (self.count + 1) ** 2),
            bounds=self.bounds,
            lows=lows,
            highs=highs,
        )

    def _grouped(
        self, returns: FloatArray, weights: FloatArray, share: float
    ) -> tuple[FloatArray, FloatArray]:
        """Neighbours merged if there are many, though hardly near the quantile or among the very worst."""
        if len(returns) <= _MOST_GROUPS:
            return returns, weights
        reach = 5 * np.sqrt(share * (1 - share) / self.count) + 5 / self.count
        third = _MOST_GROUPS // 3
        edges = [np.linspace(share - reach, share + reach, 2 * third), np.geomspace(weights[0], 1, third)]
        groups = np.searchsorted(np.sort(np.concatenate(edges)), weights.cumsum() - weights / 2)
        masses, totals = np.bincount(groups, weights), np.bincount(groups, weights * returns)
        return totals[masses > 0] / masses[masses > 0], masses[masses > 0].astype(np.float64)


def _quantile(points: FloatArray, weights: FloatArray, share: float) -> FloatArray:
    """For each row of weights on the rising `points`."""
    return np.asarray(points[(weights.cumsum(axis=1) < share - 1e-12).sum(axis=1).clip(0, len(points) - 1)])


def _cvar(points: FloatArray, weights: FloatArray, share: float) -> FloatArray:
    taken = np.diff(np.minimum(weights.cumsum(axis=1), share), axis=1, prepend=0)
    return np.asarray(taken @ points / share)


def _checked_share(share: float) -> float:
    if not isinstance(share, numbers.Real) or not 0 < share <= 1:
        raise InvalidInputError(f"The share is {share!r}. Pass one above 0 and up to 1, such as 0.05.")
    return float(share)
