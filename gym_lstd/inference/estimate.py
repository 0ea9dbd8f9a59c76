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


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A number, and how sure it is. Subtracting one from another gives their difference.

    Attributes:
        value: the estimate.
        terms: each unit's share of its error. Their squares add up to the sampling variance.
        units: the episode or cluster of each term. Estimates that rest on the same ones share these names.
        freedom: the degrees of freedom of that variance.
        fit_variance: what fitted parts add to it that no single unit shows, as when folds disagree.
        unseen: how far down and how far up one episode unlike any seen would move the estimate.
        unsupported: how far down and up the number may lie, besides, for what the data cannot show at all.
        bounds: what the true number cannot pass.
    """

    value: float
    terms: FloatArray
    units: IntArray
    freedom: float
    fit_variance: float = 0.0
    unseen: tuple[float, float] = (0.0, 0.0)
    unsupported: tuple[float, float] = (0.0, 0.0)
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @staticmethod
    def of(scores: FloatArray, units: IntArray) -> "Estimate":
        """The mean of some scores. Those of different units are independent."""
        mean = float(scores.mean())
        return Estimate.of_terms(mean, (scores - mean) / len(scores), units)

    @staticmethod
    def of_terms(value: float, terms: FloatArray, units: IntArray, freedom: float = np.inf) -> "Estimate":
        """From terms that were measured about their own mean, which hides a degree of freedom."""
        units, terms = sums_by(units, terms)
        if (freedom := min(freedom, len(units) - 1)) <= 0:
            return Estimate(value, terms, units, np.inf).unknown()
        return Estimate(value, (terms - terms.mean()) * np.sqrt(1 + 1 / freedom), units, freedom)

    @staticmethod
    def exactly(value: float) -> "Estimate":
        """A number that rests on no episode."""
        return Estimate(value, np.zeros(0), np.zeros(0, np.int64), np.inf)

    @staticmethod
    def combination(estimates: Sequence["Estimate"], weights: Sequence[float]) -> "Estimate":
        """A weighted sum. Terms of one unit are added before they are squared."""
        parts = [
            estimate.scaled(weight) for estimate, weight in zip(estimates, weights, strict=True) if weight
        ]
        units, terms = sums_by(
            *(np.concatenate([vars(part)[name] for part in parts]) for name in ("units", "terms"))
        )
        # Welch and Satterthwaite's degrees of freedom, but shared units count once.
        variances = np.array([part.terms @ part.terms for part in parts])
        shares = variances / (variances.sum() or 1)
        blur = sum(share**2 / part.freedom for share, part in zip(shares, parts, strict=True))
        return Estimate(
            value=sum(part.value for part in parts),
            terms=terms,
            units=units,
            freedom=float(min(1 / blur if blur else np.inf, max(len(units) - 1, 1))),
            fit_variance=sum(part.fit_variance for part in parts),
            unseen=_pair(np.max([part.unseen for part in parts], axis=0)),
            unsupported=_pair(np.sum([part.unsupported for part in parts], axis=0)),
            bounds=_pair(np.sum([part.bounds for part in parts], axis=0)),
        )

    def scaled(self, factor: float) -> "Estimate":
        """This estimate times a number other than zero."""
        order = 1 if factor > 0 else -1
        unseen, unsupported = (
            _pair(abs(factor) * np.array(sides[::order])) for sides in (self.unseen, self.unsupported)
        )
        bounds, variance = _pair(factor * np.array(self.bounds[::order])), factor**2 * self.fit_variance
        return Estimate(
            factor * self.value,
            factor * self.terms,
            self.units,
            self.freedom,
            variance,
            unseen,
            unsupported,
            bounds,
        )

    def give_or_take(self, reach: float | tuple[float, float]) -> "Estimate":
        """This estimate, where what the data cannot show may move the number this far down and up."""
        return replace(self, unsupported=_pair(np.add(self.unsupported, reach)))

    def unknown(self) -> "Estimate":
        return self.give_or_take(np.inf)

    def as_rate(self) -> "Estimate":
        """This estimate as a chance: within 0 and 1, where an unseen episode might go either way."""
        rate, room = float(np.clip(self.value, 0, 1)), self.freedom + 2
        unseen = _pair(np.maximum(self.unseen, (rate / room, (1 - rate) / room)))
        return replace(self, value=rate, unseen=unseen, bounds=(0.0, 1.0))

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate.combination([self, other], [1, 1])

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate.exactly(0.0) if other is self else Estimate.combination([self, other], [1, -1])

    def __float__(self) -> float:
        return self.value

    @property
    def is_known(self) -> bool:
        """Whether the data limits the number at all."""
        return bool(np.isfinite(self.unsupported).all())

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.fit_variance + self.terms @ self.terms)) if self.is_known else np.inf

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval. It is the whole range of the number if the data cannot support one.

        Each side reaches as far as sampling calls for, or an unseen episode if that is further. What the data
        cannot show is then added.
        """
        level, rounding = checked_level(level), _ROUNDING * abs(self.value)
        below, above = np.add(self._reach(level) if self.is_known else 0, self.unsupported) + rounding
        return _pair(np.clip([self.value - below, self.value + above], *self.bounds))

    def _reach(self, level: float) -> tuple[float, float]:
        error = self.standard_error
        below, above = self._sampling_reach(level, error) if error else (0.0, 0.0)
        down, up = (_unseen_reach(side, error, 1 - level) for side in self.unseen)
        return max(below, down), max(above, up)

    def _sampling_reach(self, level: float, error: float) -> tuple[float, float]:
        """Student's, and on the side of the longer tail that of the score interval.

        There the variance grows with the mean, by the third moment over the second. That is Wilson's (1927)
        interval for a rate, and for any mean it corrects the error of order 1 / sqrt(n), as Johnson's (1978)
        does.
        """
        student = float(stdtrit(min(self.freedom, 1e9), (1 + level) / 2))
        lean = float(ndtri((1 + level) / 2)) ** 2 * float(((self.terms / error) ** 3).sum()) / 2
        short, long = student * error, (float(np.hypot(student, lean)) + abs(lean)) * error
        return (short, long) if lean > 0 else (long, short)

    def __repr__(self) -> str:
        low, high = self.interval()
        return f"{self.value:.4g} (95% interval {low:.4g} to {high:.4g})"


def _pair(sides: FloatArray) -> tuple[float, float]:
    return float(sides[0]), float(sides[1])


def sums_by(labels: IntArray, values: FloatArray) -> tuple[IntArray, FloatArray]:
    """The distinct labels, rising, and the sum of the values of each."""
    if (labels[1:] < labels[:-1]).any():
        order = np.argsort(labels, kind="stable")
        labels, values = labels[order], values[order]
    firsts = np.flatnonzero(np.append(len(labels) > 0, labels[1:] != labels[:-1]))
    return labels[firsts], np.add.reduceat(values, firsts, dtype=np.float64)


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
