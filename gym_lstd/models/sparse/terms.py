"""Members of the dictionary: products of a few simple functions of single columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numba import njit

from gym_lstd.checks import FloatArray

LINEAR, ABOVE, BELOW, OVER, UP_TO, EQUAL, LOOKUP = range(7)
MOST_FACTORS = 3
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Table:
    """A number for each of some rising labels. Any other label has 0."""

    labels: FloatArray
    values: FloatArray

    def __call__(self, column: FloatArray) -> FloatArray:
        places = np.searchsorted(self.labels, column).clip(max=len(self.labels) - 1)
        return np.asarray(self.values[places] * (self.labels[places] == column))


class Factor(NamedTuple):
    """By its kind: x - knot, (x - knot)+, (knot - x)+, [x > knot], [x <= knot], [x = knot] or table(x)."""

    column: int
    kind: int
    knot: float = 0.0
    table: Table | None = None


Term: TypeAlias = tuple[Factor, ...]


@dataclass(frozen=True, eq=False)
class Terms:
    """Functions of inputs. Inputs have a row for each column, and results one for each term."""

    terms: tuple[Term, ...]

    @classmethod
    def of(cls, terms: Iterable[Term]) -> "Terms":
        return cls(tuple(dict.fromkeys(terms)))

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def columns(self) -> set[int]:
        return {factor.column for term in self.terms for factor in term}

    @cached_property
    def _tables(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term if factor.table))

    @cached_property
    def _codes(self) -> FloatArray:
        """The column, kind and knot of each factor. A table's column counts the tables."""
        codes = np.full((len(self), MOST_FACTORS, 3), -1.0)
        for row, term in enumerate(self.terms):
            for place, one in enumerate(term):
                codes[row, place] = self._tables.index(one) if one.table else one.column, one.kind, one.knot
        return codes

    def _looked_up(self, inputs: FloatArray) -> FloatArray:
        rows = [one.table(inputs[one.column]) for one in self._tables if one.table]
        return np.array(rows) if rows else np.empty((0, inputs.shape[1]))

    def __call__(self, inputs: FloatArray) -> FloatArray:
        return _evaluate(np.ascontiguousarray(inputs), self._looked_up(inputs), self._codes)

    def combine(self, inputs: FloatArray, coef: FloatArray) -> FloatArray:
        """`coef @ self(inputs)` for a matrix `coef`, without holding every term at once."""
        return _combine(np.ascontiguousarray(inputs), self._looked_up(inputs), self._codes, coef)


@njit(cache=True, fastmath=True, inline="always")
def _write(out: FloatArray, inputs: FloatArray, tables: FloatArray, code: FloatArray, first: int) -> None:
    n = len(out)
    out[:] = 1.0
    for place in range(MOST_FACTORS):
        column, kind, knot = int(code[place, 0]), int(code[place, 1]), code[place, 2]
        if kind < 0:
            break
        x = tables[column, first : first + n] if kind == LOOKUP else inputs[column, first : first + n]
        if kind in (LINEAR, LOOKUP):
            for i in range(n):
                out[i] *= x[i] - knot
        elif kind in (ABOVE, BELOW):
            sign = 1.0 if kind == ABOVE else -1.0
            for i in range(n):
                out[i] *= max(sign * (x[i] - knot), 0.0)
        elif kind == EQUAL:
            for i in range(n):
                out[i] = out[i] if x[i] == knot else 0.0
        else:
            for i in range(n):
                out[i] = out[i] if (x[i] > knot) == (kind == OVER) else 0.0


@njit(cache=True, fastmath=True)
def _evaluate(inputs: FloatArray, tables: FloatArray, codes: FloatArray) -> FloatArray:
    values = np.empty((len(codes), inputs.shape[1]))
    for term in range(len(codes)):
        _write(values[term], inputs, tables, codes[term], 0)
    return values


@njit(cache=True, fastmath=True)
def _combine(inputs: FloatArray, tables: FloatArray, codes: FloatArray, coef: FloatArray) -> FloatArray:
    sums, room = np.zeros((len(coef), inputs.shape[1])), np.empty(_BLOCK)
    for first in range(0, inputs.shape[1], _BLOCK):
        values = room[: min(_BLOCK, inputs.shape[1] - first)]
        for term in range(len(codes)):
            _write(values, inputs, tables, codes[term], first)
            for output in range(len(coef)):
                weight = coef[output, term]
                if weight:
                    total = sums[output, first : first + len(values)]
                    for i in range(len(values)):
                        total[i] += weight * values[i]
    return sums
