"""Conditions on one coordinate, and the ones worth trying on a table of states."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.explanations.coordinates import Coordinate

Relation: TypeAlias = Literal["above", "below", "beyond", "within", "is", "is not"]

# Quantiles crowd into the tails, where failures often lie.
_QUANTILES = expit(np.sinh(np.linspace(-2.7, 2.7, 128)))
MAX_THRESHOLDS = len(_QUANTILES)
_MAX_CATEGORIES = 64
_TWO_SIDED = 0.15  # the least share of its range on each side of zero for a coordinate's size to matter

_HOLDS: dict[Relation, Callable[[FloatArray, float], BoolArray]] = {
    "above": np.greater,
    "below": np.less,
    "beyond": lambda values, threshold: np.abs(values) > threshold,
    "within": lambda values, threshold: np.abs(values) < threshold,
    "is": np.equal,
    "is not": np.not_equal,
}


@dataclass(frozen=True)
class Condition:
    """A test of one coordinate, the `index`-th of the flattened observation.

    All comparisons are strict. "beyond" and "within" compare the absolute value.
    """

    coordinate: str
    index: int
    relation: Relation
    threshold: float

    def holds(self, values: FloatArray) -> BoolArray:
        return _HOLDS[self.relation](values, self.threshold)

    def __str__(self) -> str:
        column, is_label, label = self.coordinate.partition("=")  # as a log names a category's indicator
        if is_label and self.relation == "is" and self.threshold in (0, 1):
            return f"{column} is {'' if self.threshold else 'not '}{label}"
        words = self.relation if self.relation.startswith("is") else f"is {self.relation}"
        sign = "±" if self.relation in ("beyond", "within") else ""
        return f"{self.coordinate} {words} {sign}{self.threshold:.12g}"


@dataclass(frozen=True)
class Ladder:
    """The conditions of one relation on one coordinate, from the loosest threshold to the strictest.

    `rungs` counts, for each state, how many of them hold.
    """

    coordinate: Coordinate
    relation: Relation
    thresholds: FloatArray
    rungs: NDArray[np.uint8]

    @cached_property
    def excluded(self) -> FloatArray:
        """The share of the states that each condition rules out."""
        counts = np.bincount(self.rungs, minlength=len(self.thresholds))
        return np.asarray(counts.cumsum() / len(self.rungs))

    def condition(self, rung: int) -> Condition:
        threshold = float(self.thresholds[rung]) + 0.0  # adding 0 clears -0.0
        return Condition(self.coordinate.name, self.coordinate.index, self.relation, threshold)


def ladders(table: FloatArray, coordinates: Sequence[Coordinate]) -> list[Ladder]:
    """Every ladder that tells some of these states from others."""
    return [
        Ladder(coordinate, relation, thresholds, rungs.astype(np.uint8))
        for coordinate, values in zip(coordinates, table.T, strict=True)
        for relation, thresholds, rungs in _relations(np.ascontiguousarray(values), coordinate.discrete)
    ]


_Relations: TypeAlias = Iterator[tuple[Relation, FloatArray, NDArray[np.generic]]]


def _relations(values: FloatArray, discrete: bool) -> _Relations:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 1:
        return
    two_whole = len(distinct) == 2 and _are_whole(distinct)
    if discrete or two_whole:
        for category in distinct[np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]]:
            yield "is", np.array([category]), values == category
            if not two_whole:
                yield "is not", np.array([category]), values != category
    if not two_whole:
        yield from _both_ways(values, "above", "below")
        low, high = np.quantile(values, [0.02, 0.98])
        if min(-low, high) > _TWO_SIDED * (high - low):
            yield from _both_ways(np.abs(values), "beyond", "within")


def _both_ways(values: FloatArray, more: Relation, less: Relation) -> _Relations:
    thresholds = _round_thresholds(values)
    if len(thresholds):
        yield more, thresholds, np.searchsorted(thresholds, values, side="left")
        yield less, thresholds[::-1], len(thresholds) - np.searchsorted(thresholds, values, side="right")


def _are_whole(values: FloatArray) -> bool:
    return bool((values == values.round()).all())


def _round_thresholds(values: FloatArray) -> FloatArray:
    """Numbers between the quantiles, rounded before they are tried, so that a rule prints as it acts."""
    marks = np.unique(np.sort(values)[(_QUANTILES * len(values)).astype(int)])
    if _are_whole(marks):
        return marks
    gaps = np.diff(marks)
    middles = marks[:-1] + gaps / 2
    # Two significant digits will do, unless the spread is small beside the values.
    coarsest = np.minimum(np.abs(middles) / 10, values.std() / 20)
    digits = np.ceil(-np.log10(np.maximum(gaps, coarsest))).astype(int)
    return np.unique(list(map(round, middles.tolist(), digits.tolist())))
