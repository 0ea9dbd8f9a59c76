"""Finding the terms of the dictionary with which a signed measure on some points is most correlated.

For a regression the measure is its residuals. For weights it is the target's visits less the weighted log.
Either way these are the constraints of the Dantzig programme that are most violated. As in Friedman's MARS
(1991), a new term is one already in use times a new factor, and histograms try all knots at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.sparse.terms import (
    ABOVE,
    BELOW,
    EQUAL,
    LINEAR,
    LOOKUP,
    MOST_FACTORS,
    OVER,
    UP_TO,
    Factor,
    Table,
    Term,
    Terms,
)

_FEWEST_BINS, _MOST_BINS = 12, 128
_MOST_LABELS, _ROWS_PER_LABEL = 20_000, 4
_FEW_COLUMNS = 48
_COMMON_LABELS = 8


@dataclass(frozen=True, eq=False)
class Grid:
    """Points, with each column cut into bins.

    Attributes:
        inputs: a row for each column.
        bins: a row for each point, with its bin in each column. Bins are numbered across the columns.
        edges: where each column's bins begin, and where the last end.
        tops, centres: the greatest and the mean value in each bin.
        ordered, exact: the columns whose values have an order, and those with a bin for each value.
        leading: factors that are always tried in products, such as the actions.
    """

    inputs: FloatArray
    bins: NDArray[np.int32]
    edges: IntArray
    tops: FloatArray
    centres: FloatArray
    ordered: BoolArray
    exact: BoolArray
    leading: tuple[Term, ...]

    @classmethod
    def of(cls, inputs: FloatArray, ordered: BoolArray | None = None, leading: Sequence[int] = ()) -> "Grid":
        """The bins grow in number as the root of the points. Whole numbers may be labels, like postcodes.

        Args:
            ordered: for the first columns. Any that it leaves out are numbers.
        """
        given = np.zeros(0, np.bool_) if ordered is None else ordered
        ordered = np.append(given, np.ones(len(inputs) - len(given), np.bool_))
        n = inputs.shape[1]
        count = int(np.clip(np.sqrt(n) / 2, _FEWEST_BINS, _MOST_BINS))
        bins, exact, edges = np.empty(inputs.shape[::-1], np.int32), np.zeros(len(inputs), np.bool_), [0]
        all_tops, all_centres, factors = [], [], []
        for place, column in enumerate(inputs):
            rising = np.sort(column)
            tops = rising[np.append(rising[1:] != rising[:-1], True)]
            may_name = len(tops) <= min(n / _ROWS_PER_LABEL, _MOST_LABELS) and (tops == tops.round()).all()
            exact[place] = len(tops) <= count or may_name or not ordered[place]
            if not exact[place]:
                tops = np.unique(rising[(n * _shares(count)).astype(np.int64).clip(max=n - 1)])
            own = _bin(tops, column)
            sizes = np.bincount(own)
            bins[:, place] = own + edges[-1]
            edges.append(edges[-1] + len(tops))
            all_tops.append(tops)
            all_centres.append(np.bincount(own, column) / sizes)
            if place in leading:
                common = (
                    tops[np.argsort(-sizes)[:_COMMON_LABELS]]
                    if len(tops) <= _COMMON_LABELS or not ordered[place]
                    else []
                )
                factors += [Factor(place, EQUAL, float(label)) for label in common]
                factors += [Factor(place, LINEAR, float(column.mean()))] * (
                    len(tops) > _COMMON_LABELS and bool(ordered[place])
                )
        tops, centres = np.concatenate(all_tops), np.concatenate(all_centres)
        return cls(
            np.ascontiguousarray(inputs),
            bins,
            np.array(edges),
            tops,
            centres,
            ordered,
            exact,
            tuple((one,) for one in factors),
        )

    def __getitem__(self, rows: IntArray | BoolArray) -> "Grid":
        return replace(self, inputs=np.ascontiguousarray(self.inputs[:, rows]), bins=self.bins[rows])

    def beside(self, inputs: FloatArray) -> "Grid":
        """With further columns, which are numbers."""
        if not len(inputs):
            return self
        more = Grid.of(inputs)
        return Grid(
            inputs=np.concatenate([self.inputs, more.inputs]),
            bins=np.hstack([self.bins, more.bins + np.int32(self.edges[-1])]),
            edges=np.append(self.edges, more.edges[1:] + self.edges[-1]),
            tops=np.append(self.tops, more.tops),
            centres=np.append(self.centres, more.centres),
            ordered=np.append(self.ordered, more.ordered),
            exact=np.append(self.exact, more.exact),
            leading=self.leading,
        )

    def __len__(self) -> int:
        return len(self.bins)

    @property
    def log_size(self) -> float:
        """The logarithm of the number of distinct terms that one search tries, near enough."""
        return float(np.log(len(self.inputs) * 50))

    def candidates(
        self, terms: Sequence[Term], signed: FloatArray, spread: FloatArray, least: float, count: int
    ) -> list[Term]:
        """About `count` new terms f with the most `(signed @ f)**2 / (spread @ f**2)`, if over `least`."""
        parents = Terms.of(
            [
                (),
                *self.leading,
                *(term[:k] for term in terms for k in (len(term), -1) if len(term[:k]) < MOST_FACTORS),
            ]
        )
        wanted = np.ones((len(parents), len(self.inputs)), np.bool_)
        if len(self.inputs) > _FEW_COLUMNS:  # then only columns already in use are tried with every parent
            wanted[1 + len(self.leading) :] = np.isin(np.arange(len(self.inputs)), list(parents.columns))
        sums = _histograms(self.bins, parents(self.inputs), signed, spread, wanted, self.edges[-1])
        gains, places = _best_factors(sums, self.edges, self.tops, self.centres, self.ordered, self.exact)
        found: dict[Term, None] = {}
        known = {frozenset(term) for term in terms}
        for flat in np.argsort(-gains, axis=None)[:count].tolist():
            parent, column, family = np.unravel_index(flat, gains.shape)
            if len(found) >= count or gains[parent, column, family] <= least:
                break
            for factor in self._factors(
                int(column), int(family), int(places[parent, column, family]), sums[parent]
            ):
                term = (*parents.terms[parent], factor)
                if frozenset(term) not in known:
                    known.add(frozenset(term))
                    found[term] = None
        return list(found)

    def _factors(self, column: int, family: int, place: int, sums: FloatArray) -> Iterator[Factor]:
        span = slice(self.edges[column], self.edges[column + 1])
        knot = float(self.tops[place])
        if family == _HINGES:
            yield from (Factor(column, kind, knot) for kind in (ABOVE, BELOW))
        elif family == _LINE:
            yield Factor(column, LINEAR, float(self.centres[(span.start + span.stop) // 2]))
        elif family == _STEPS:
            yield from (Factor(column, kind, knot) for kind in (OVER, UP_TO))
        elif family == _LABEL:
            yield Factor(column, EQUAL, knot)
        else:
            yield Factor(column, LOOKUP, table=Table(self.tops[span], _shrunk(sums[span])))


_LINE, _HINGES, _STEPS, _LABEL, _TABLE = range(5)


def _shares(count: int) -> FloatArray:
    """Where bins end. They are finer in the tails, where a threshold concerns few points."""
    return np.asarray((1 - np.cos(np.pi * np.arange(1, count + 1) / count)) / 2)


@njit(cache=True)
def _bin(tops: FloatArray, column: FloatArray) -> IntArray:
    bins = np.zeros(len(column), np.int64)
    size = len(tops)
    while size > 1:
        half = size // 2
        for i in range(len(column)):
            bins[i] += half * (tops[bins[i] + half - 1] < column[i])
        size -= half
    return bins


def _shrunk(sums: FloatArray) -> FloatArray:
    """Each label's effect as a random one: shrunk by the share of its variance that is chance."""
    signed, spread = sums.T
    seen = spread > 0
    excess = max(np.sum(signed[seen] ** 2 / spread[seen]) - seen.sum(), 1.0) / spread.sum()
    return np.asarray(signed / (spread + 1 / excess))


@njit(cache=True, fastmath=True)
def _histograms(
    bins: NDArray[np.int32],
    parents: FloatArray,
    signed: FloatArray,
    spread: FloatArray,
    wanted: BoolArray,
    n_bins: int,
) -> FloatArray:
    sums = np.zeros((len(parents), n_bins, 2))
    for parent in range(len(parents)):
        own, columns = sums[parent], np.flatnonzero(wanted[parent])
        for point in np.flatnonzero(parents[parent]):
            value = parents[parent, point]
            first, second = value * signed[point], value * value * spread[point]
            for column in columns:
                place = np.uint32(bins[point, np.uint32(column)])
                own[place, 0] += first
                own[place, 1] += second
    return sums


@njit(cache=True, fastmath=True, error_model="numpy")
def _best_factors(
    sums: FloatArray,
    edges: IntArray,
    tops: FloatArray,
    centres: FloatArray,
    ordered: BoolArray,
    exact: BoolArray,
) -> tuple[FloatArray, IntArray]:
    """For each parent, column and family, the best factor's gain beyond the parent, and its bin."""
    shape = len(sums), len(ordered), 5
    gains, places = np.zeros(shape), np.zeros(shape, np.int64)
    for parent in range(len(sums)):
        for column in range(len(ordered)):
            first, stop = edges[column], edges[column + 1]
            signed, spread, x = sums[parent, first:stop, 0], sums[parent, first:stop, 1], centres[first:stop]
            total = spread.sum()
            if total <= 0 or stop - first < 2:
                continue
            level, middle = signed.sum() / total, (spread * x).sum() / total
            width = (spread * (x - middle) ** 2).sum()
            slope = (signed * (x - middle)).sum() / width if ordered[column] and width > 0 else 0.0
            best, where = gains[parent, column], places[parent, column]
            best[_LINE] = slope**2 * width
            s0, s1, s2, r0, r1, step, chi, labels = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for place in range(stop - first - 1, -1, -1):
                if spread[place] <= 0:
                    continue
                knot, here = tops[first + place] - middle, x[place] - middle
                own = signed[place] - level * spread[place]
                left = own - slope * here * spread[place]
                if ordered[column] and 0 < s0 < total * (1 - 1e-9):
                    mean, along = s1 - knot * s0, s2 - knot * s1
                    size = s2 - 2 * knot * s1 + knot**2 * s0
                    free = size - mean**2 / total - along**2 / width
                    if free > 1e-6 * size:
                        _offer(
                            best, where, _HINGES, (r1 - knot * r0) ** 2 / free + best[_LINE], first + place
                        )
                    _offer(best, where, _STEPS, step**2 / (s0 - s0**2 / total), first + place)
                if exact[column] and spread[place] < total * (1 - 1e-9):
                    _offer(
                        best,
                        where,
                        _LABEL,
                        own**2 / (spread[place] - spread[place] ** 2 / total),
                        first + place,
                    )
                    chi, labels = chi + own**2 / spread[place], labels + 1
                s0, s1, s2 = s0 + spread[place], s1 + spread[place] * here, s2 + spread[place] * here**2
                r0, r1, step = r0 + left, r1 + left * here, step + own
            if labels > 3:
                # On the scale of one degree of freedom, and only beyond what a smooth factor gains.
                excess = max(chi - labels - max(best[_HINGES], best[_LABEL]), 0.0)
                best[_TABLE] = excess**2 / (2 * labels + excess)
    return gains, places


@njit(cache=True, inline="always")
def _offer(gains: FloatArray, places: IntArray, family: int, gain: float, place: int) -> None:
    if gain > gains[family]:
        gains[family], places[family] = gain, place
