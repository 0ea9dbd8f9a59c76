"""An estimate with its uncertainty, held episode by episode so that two estimates can be paired."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.storage.schema import stored
from gym_lstd.transitions import Transitions

_FEWEST_GROUPS = 30
_MOST_GROUPS = 2000
_ROUNDING = 1e-9


@stored("noise", "key terms degrees_of_freedom")
@dataclass(frozen=True, eq=False)
class Noise:
    """One source of error: a sum of independent `terms`. Estimates from the same draws share a `key`."""

    key: str
    terms: FloatArray
    degrees_of_freedom: float

    @classmethod
    def of(cls, key: str, weights: FloatArray, values: FloatArray, groups: IntArray) -> "Noise":
        """The noise in `weights @ values`, where only rows of one group depend on each other."""
        terms, energy = np.bincount(groups, weights * values), np.bincount(groups, weights**2)
        # Where a few groups carry most of the weight, the variance is known only as well as from those few.
        count = energy.sum() ** 2 / (energy**2).sum() if energy.any() else len(terms)
        return cls(key, terms - terms.mean(), max(count - 1, min(len(terms) - 1, 1)))

    @classmethod
    def pooled(cls, noises: Sequence["Noise"], weights: FloatArray) -> "Noise":
        """The noise in a weighted sum of independent estimates."""
        terms = np.concatenate([weight * noise.terms for weight, noise in zip(weights, noises, strict=True)])
        groups = limit_groups(np.arange(len(terms)))
        freedom = min(sum(noise.degrees_of_freedom for noise in noises), _MOST_GROUPS)
        key = noises[0].key + (f" and {len(noises) - 1} more to {noises[-1].key}" if noises[1:] else "")
        return cls(key, np.bincount(groups, terms).astype(np.float64), freedom)

    @property
    def variance(self) -> float:
        if not self.degrees_of_freedom:
            return np.inf
        return float(self.terms @ self.terms * (1 + 1 / self.degrees_of_freedom))


def episode_groups(batch: Transitions) -> IntArray:
    """A group per row: its episode, with long ones cut into blocks and very many joined."""
    blocks = np.arange(len(batch)) * _FEWEST_GROUPS // len(batch)
    labels = batch.episodes if batch.episodes[-1] >= _FEWEST_GROUPS else batch.episodes + blocks
    return limit_groups(np.unique(labels, return_inverse=True)[1])


def limit_groups(labels: IntArray) -> IntArray:
    return labels % _MOST_GROUPS


@stored("estimate", "value noises doubt bounds")
@dataclass(frozen=True, eq=False)
class Estimate:
    """A number, and how sure it is. Subtracting one from another gives their difference.

    Attributes:
        value: the estimate.
        noises: its sampling errors.
        doubt: the variance of what had to be guessed; infinite if the data cannot support an answer.
        bounds: what the true number cannot pass.
    """

    value: float
    noises: tuple[Noise, ...]
    doubt: float
    bounds: tuple[float, float]

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.doubt + sum(noise.variance for noise in self.noises)))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Student's interval at this confidence; the whole line if the data cannot support one."""
        if not isinstance(level, numbers.Real) or not 0 < level < 1:
            raise InvalidInputError(f"level is {level!r}. Pass a confidence between 0 and 1, such as 0.95.")
        error = self.standard_error
        if not np.isfinite(error):
            return -np.inf, np.inf
        # Welch and Satterthwaite's degrees of freedom for a sum of variances.
        blur = sum((n.variance / error**2) ** 2 / n.degrees_of_freedom for n in self.noises) if error else 0
        half = stdtrit(1 / max(blur, 1e-6), (1 + level) / 2) * error + _ROUNDING * abs(self.value)
        slack = _ROUNDING * abs(self.value)
        low, high = np.clip(
            [self.value - half, self.value + half], self.bounds[0] - slack, self.bounds[1] + slack
        )
        return float(low), float(high)

    def __sub__(self, other: "Estimate") -> "Estimate":
        noises = {noise.key: noise for noise in self.noises}
        for noise in other.noises:
            twin = noises.get(noise.key, Noise(noise.key, np.zeros_like(noise.terms), np.inf))
            freedom = min(twin.degrees_of_freedom, noise.degrees_of_freedom)
            noises[noise.key] = Noise(noise.key, twin.terms - noise.terms, freedom)
        bounds = self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0]
        return Estimate(self.value - other.value, tuple(noises.values()), self.doubt + other.doubt, bounds)

    def __repr__(self) -> str:
        low, high = self.interval()
        return f"{self.value:.4g} (95% interval {low:.4g} to {high:.4g})"
