"""A rule about failure, with the rates that episodes gave it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import betaincinv

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.data.episodes import Episode
from gym_lstd.explanations.conditions import Condition
from gym_lstd.explanations.coordinates import Layout
from gym_lstd.inference import checked_level
from gym_lstd.spaces import Batch

Where: TypeAlias = Literal["start", "path"]

_BANDS: dict[tuple[str, ...], str] = {
    ("above", "below"): "{name} is between {low} and {high}",
    ("beyond", "within"): "{name} is between {low} and {high} in size",
}


@dataclass(frozen=True)
class Rate:
    """`count` episodes out of `total`."""

    count: int
    total: int

    @classmethod
    def of(cls, flags: BoolArray) -> "Rate":
        return cls(int(flags.sum()), len(flags))

    @property
    def value(self) -> float:
        return self.count / self.total

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The exact binomial interval, Clopper and Pearson's."""
        tail, others = (1 - checked_level(level)) / 2, self.total - self.count
        low = betaincinv(self.count, others + 1, tail) if self.count else 0.0
        high = betaincinv(self.count + 1, others, 1 - tail) if others else 1.0
        return float(low), float(high)


def percent(share: float) -> str:
    """A share in whole percent, with decimals where that would round it to never or always."""
    distance = 100 * min(share, 1 - share)
    digits = int(np.ceil(-np.log10(distance))) if 0 < distance < 1 else 0
    return f"{share:.{digits}%}"


@dataclass(frozen=True)
class Region:
    """The states that meet all of some conditions at once."""

    conditions: tuple[Condition, ...]
    layout: Layout = field(repr=False, compare=False)

    def holds(self, batches: Sequence[Batch]) -> BoolArray:
        indices = sorted({condition.index for condition in self.conditions})
        table: FloatArray = self.layout.table(
            batches, [c for c in self.layout.coordinates if c.index in indices]
        )
        tests = [condition.holds(table[:, indices.index(condition.index)]) for condition in self.conditions]
        return np.asarray(np.all(tests, axis=0))

    def first_steps(self, episodes: Sequence[Episode], where: Where) -> IntArray:
        first = np.full(len(episodes), -1)
        if episodes:
            # The last observation is the outcome itself, and no action follows it.
            lengths = np.array([1 if where == "start" else len(episode) for episode in episodes])
            seen = [spaces.take(e.observations, slice(n)) for e, n in zip(episodes, lengths, strict=True)]
            rows, ends = np.flatnonzero(self.holds(seen)), lengths.cumsum()
            owners, earliest = np.unique(np.searchsorted(ends, rows, side="right"), return_index=True)
            first[owners] = rows[earliest] - (ends - lengths)[owners]
        return first

    def __str__(self) -> str:
        phrases = []
        for index in dict.fromkeys(condition.index for condition in self.conditions):
            own = [condition for condition in self.conditions if condition.index == index]
            if band := _BANDS.get(tuple(condition.relation for condition in own)):
                low, high = (f"{condition.threshold:.12g}" for condition in own)
                phrases.append(band.format(name=own[0].coordinate, low=low, high=high))
            else:
                phrases += map(str, own)
        first, *others = phrases
        return f"{first} while {' and '.join(others)}" if others else first


@dataclass(frozen=True, repr=False)
class Rule:
    """Episodes that start in a region of states, or pass through it, fail more often than the others.

    Every figure comes from episodes that played no part in finding the rule.

    Attributes:
        event: what failure means.
        where: "start" if only the first observation counts, "path" if any before the last does.
        rate, otherwise: how often episodes fail that match, and that do not.
        warning: the median number of steps from the first match to the end of a failing episode.
    """

    event: str
    where: Where
    rate: Rate
    otherwise: Rate
    warning: int
    _region: Region

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return self._region.conditions

    @property
    def coordinates(self) -> tuple[str, ...]:
        """The names that the rule uses."""
        return tuple(dict.fromkeys(condition.coordinate for condition in self.conditions))

    @property
    def region(self) -> str:
        """The conditions in words."""
        return str(self._region)

    @property
    def recall(self) -> float:
        """The share of failing episodes that match."""
        return self.rate.count / (self.rate.count + self.otherwise.count)

    def holds(self, observations: object) -> BoolArray:
        """Whether each observation meets all the conditions."""
        return self._region.holds([self._region.layout.clean(observations)])

    def first_steps(self, episodes: Sequence[Episode]) -> IntArray:
        """The step at which each episode first matches, or -1 if it never does."""
        return self._region.first_steps(episodes, self.where)

    def matches(self, episodes: Sequence[Episode]) -> BoolArray:
        """Whether the rule speaks of each episode."""
        return self.first_steps(episodes) >= 0

    def __repr__(self) -> str:
        low, high = self.rate.interval()
        rates = (
            f"{self.event} in {percent(self.rate.value)} of episodes ({percent(low)} to {percent(high)}), "
            f"against {percent(self.otherwise.value)} otherwise"
        )
        if self.where == "start":
            return f"At the start, {self.region}: {rates}."
        steps = "1 step" if self.warning == 1 else f"{self.warning:,} steps"
        return f"At some step, {self.region}: {rates}. It typically shows {steps} before the end."
