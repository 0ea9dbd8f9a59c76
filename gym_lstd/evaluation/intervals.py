"""An estimate with its uncertainty, held episode by episode so that two estimates can be paired."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np
from scipy.special import ndtri, stdtrit

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.spaces import Batch

_ROUNDING = 1e-9
_PADDING, _PADDING_EPISODES = 0.08, 8.0
_HEAVY_SKEW, _TELLING = 1.5, 6  # a skewness that counts as a heavy tail, given this many degrees of freedom


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A number, and how sure it is. Subtracting one from another gives their difference.

    Attributes:
        value: the estimate.
        terms: each episode's share of its error. Their squares add up to the sampling variance.
        units: which episode each term belongs to. Estimates that rest on the same episodes share these.
        freedom: the degrees of freedom of that variance.
        doubt: the variance of what episodes cannot show; infinite if the data cannot support an answer.
        unseen: how far down and how far up one episode unlike any seen would move the estimate.
        bounds: what the true number cannot pass.
    """

    value: float
    terms: FloatArray
    units: IntArray
    freedom: float
    doubt: float = 0.0
    unseen: tuple[float, float] = (0.0, 0.0)
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @staticmethod
    def of(scores: FloatArray, units: IntArray) -> "Estimate":
        """The mean of one independent score for each episode."""
        mean = float(scores.mean())
        return Estimate.of_terms(mean, (scores - mean) / len(scores), units, len(scores) - 1)

    @staticmethod
    def of_terms(value: float, terms: FloatArray, units: IntArray, freedom: float) -> "Estimate":
        """From terms that were measured about their own mean, which hides a degree of freedom."""
        if freedom <= 0:
            return Estimate(value, terms, units, np.inf, doubt=np.inf)
        return Estimate(value, (terms - terms.mean()) * np.sqrt(1 + 1 / freedom), units, freedom)

    @staticmethod
    def of_rate(happened: FloatArray, units: IntArray) -> "Estimate":
        """How often something happens, from a 0 or 1 for each episode."""
        return Estimate.of(happened, units).as_rate()

    @staticmethod
    def exactly(value: float, doubt: float = 0.0) -> "Estimate":
        """A number that rests on no episode."""
        return Estimate(value, np.zeros(0), np.zeros(0, np.int64), np.inf, doubt)

    @staticmethod
    def combination(estimates: Sequence["Estimate"], weights: Sequence[float]) -> "Estimate":
        """A weighted sum. Terms of one episode are added before they are squared."""
        parts = [
            estimate.scaled(weight) for estimate, weight in zip(estimates, weights, strict=True) if weight
        ]
        units, places = np.unique(np.concatenate([part.units for part in parts]), return_inverse=True)
        terms = np.bincount(places, np.concatenate([part.terms for part in parts]), len(units))
        # Welch and Satterthwaite's degrees of freedom, but shared episodes count once.
        variances = np.array([part.terms @ part.terms for part in parts])
        shares = variances / (variances.sum() or 1)
        blur = sum(share**2 / part.freedom for share, part in zip(shares, parts, strict=True))
        down, up = np.max([part.unseen for part in parts], axis=0).tolist()
        low, high = np.sum([part.bounds for part in parts], axis=0).tolist()
        return Estimate(
            value=sum(part.value for part in parts),
            terms=terms.astype(np.float64),
            units=units,
            freedom=float(min(1 / blur if blur else np.inf, max(len(units) - 1, 1))),
            doubt=sum(part.doubt for part in parts),
            unseen=(down, up),
            bounds=(low, high),
        )

    def scaled(self, factor: float) -> "Estimate":
        """This estimate times a number other than zero."""
        order = 1 if factor > 0 else -1
        down, up = (abs(factor) * side for side in self.unseen[::order])
        low, high = (factor * side for side in self.bounds[::order])
        value, terms, doubt = factor * self.value, factor * self.terms, factor**2 * self.doubt
        return Estimate(value, terms, self.units, self.freedom, doubt, (down, up), (low, high))

    def as_rate(self) -> "Estimate":
        """This estimate as a chance: within 0 and 1, where an unseen episode might go either way."""
        rate, room = float(np.clip(self.value, 0, 1)), self.freedom + 2
        return replace(self, value=rate, unseen=(rate / room, (1 - rate) / room), bounds=(0.0, 1.0))

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate.combination([self, other], [1, 1])

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate.exactly(0.0) if other is self else Estimate.combination([self, other], [1, -1])

    def __float__(self) -> float:
        return self.value

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.doubt + self.terms @ self.terms))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval. It is the whole range of the number if the data cannot support one.

        It is Student's, leant toward the longer tail of the episodes as Wilson's (1927) is for a rate, and
        stretched where an episode unlike any seen could make it miss.
        """
        slack = _ROUNDING * abs(self.value)
        below, above = self._reach(checked_level(level))
        low, high = np.clip([self.value - below - slack, self.value + above + slack], *self.bounds)
        return float(low), float(high)

    def _reach(self, level: float) -> tuple[float, float]:
        """How far the interval goes below and above the value."""
        error = self.standard_error
        if not np.isfinite(error):
            return np.inf, np.inf
        below, above = self._sampling_reach(level, error) if error else (0.0, 0.0)
        down, up = (_unseen_reach(side, error, 1 - level) for side in self.unseen)
        return max(below, down), max(above, up)

    def _sampling_reach(self, level: float, error: float) -> tuple[float, float]:
        terms = self.terms / error
        freedom = min(self.freedom / max(float(terms @ terms), 1e-6) ** 2, 1e9)
        student = float(stdtrit(freedom, (1 + level) / 2))
        # The variance grows toward the longer tail, at the rate of the third moment over the second.
        third = float((terms**3).sum())
        lean = min(student, 1.5 * float(ndtri((1 + level) / 2))) ** 2 * third / 2
        long = np.hypot(student, lean) + abs(lean)
        # A strong lean may be one outlier's doing, and the next may fall on the other side.
        short = max(long - 2 * abs(lean), student * min(0.9 + 0.1 * lean**2, 1))
        if abs(third) * np.sqrt(len(terms)) < _HEAVY_SKEW or self.freedom < _TELLING:
            long = min(long, 2 * student * (1 + _PADDING) - short)
        # Few episodes show their own skew poorly, so the short side is given back, and then both a little.
        spare = max(2 * student * (1 + min(_PADDING_EPISODES / freedom, _PADDING)) - long - short, 0)
        back = min(spare, student - short)
        long, short = (long + (spare - back) / 2) * error, (short + (spare + back) / 2) * error
        return (short, long) if lean > 0 else (long, short)

    def __repr__(self) -> str:
        low, high = self.interval()
        return f"{self.value:.4g} (95% interval {low:.4g} to {high:.4g})"


def checked_level(level: float) -> float:
    if not isinstance(level, numbers.Real) or not 0 < level < 1:
        raise InvalidInputError(f"level is {level!r}. Pass a confidence between 0 and 1, such as 0.95.")
    return float(level)


def _unseen_reach(step: float, error: float, risk: float) -> float:
    """The least reach at which a kind of episode that never showed up makes the interval miss at most `risk`.

    If k such episodes were due, none comes with probability exp(-k), and the estimate is then off by k times
    `step` besides its own error. Without an error of its own, this is the rule of three.
    """
    due = -np.log(risk) * (1 - np.geomspace(1e-3, 1, 60)[:-1])
    return float(np.max(due * step - error * ndtri(risk * np.exp(due)))) if step else 0.0


def units_of(*data: Batch, count: int) -> IntArray:
    """Names for `count` episodes that are the same whenever the data is, and otherwise are not."""
    digest = blake2b(digest_size=7)
    for array in spaces.leaves(data):
        digest.update(np.ascontiguousarray(array).data)
    return np.arange(count) + int.from_bytes(digest.digest())
