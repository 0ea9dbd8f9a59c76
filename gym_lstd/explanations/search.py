"""A beam search for the box of states whose visitors fail most.

An episode matches a box if any of its states lies there, as in multiple-instance learning. A box scores the
log-likelihood ratio of two failure rates, for episodes that match and the rest, less the cost of naming its
conditions among all those tried.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import xlogy

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.explanations.conditions import MAX_THRESHOLDS, Condition, Ladder
from gym_lstd.explanations.scan import best_rungs, tally

Box: TypeAlias = tuple[tuple[int, int], ...]  # pairs of a ladder and a rung

MAX_COORDINATES = 3
_BEAM = 12
_CHILDREN = 3
# Costs are in the units of a log-likelihood.
_THRESHOLD_COST = 2.0
_BAND_COST = 3.0
_KNOWN_COST = 0.5
_SIZE_COST = 0.7  # so that a rule speaks of both signs only if both matter
_LOOSE, _THIN = 0.4, 0.2
_KINDS = {"above": 0, "below": 0, "beyond": 1, "within": 1, "is": 2, "is not": 3}
_PROBE_SHARE = 0.2
_PROBE_WORK = 3e8  # rungs read
_MAX_PROBES = 256


@dataclass(frozen=True)
class States:
    """Rows of states, in order within each episode, with the rung that each reaches on each ladder."""

    ladders: Sequence[Ladder]
    episodes: IntArray
    steps: IntArray


@dataclass(frozen=True)
class Found:
    """A box with its log-likelihood ratio, and that less its cost."""

    box: Box
    conditions: tuple[Condition, ...]
    gain: float
    score: float


class BoxSearch:
    """The search over some `rows` of the states. Ladders of the `known` box come almost free."""

    def __init__(self, states: States, rows: BoolArray, failed: BoolArray, known: Box = ()) -> None:
        self._ladders = states.ladders
        self._rungs = np.stack([ladder.rungs[rows] for ladder in states.ladders], axis=1)
        self._episodes = states.episodes[rows]
        outcomes = failed[np.unique(self._episodes)]
        self._n, self._n_failed = len(outcomes), int(outcomes.sum())
        self._credits = _credits(failed[self._episodes], states.steps[rows])
        self._xlogx = xlogy(np.arange(self._n + 1), np.arange(self._n + 1))
        self._coordinates = np.array([ladder.coordinate.index for ladder in states.ladders])
        self._kinds = np.array([_KINDS[ladder.relation] for ladder in states.ladders])
        self._all = np.arange(len(states.ladders))
        self._naming_cost = float(np.log(len(self._all))) + _THRESHOLD_COST
        self._start, self._known = known, [ladder for ladder, _ in known]

    def best(self) -> Found | None:
        """The box of highest score, or None if no box raises the failure rate."""
        if not 0 < self._n_failed < self._n:
            return None
        perfect = self._xlogx[self._n] - self._xlogx[self._n_failed] - self._xlogx[self._n - self._n_failed]
        beam = self._keep(self._children((), _BEAM))
        seen = [*beam, *([self._tuned(self._start)] if self._start else [])]
        parents = [*(found.box for found in beam), *self._probes()]
        for depth in range(2, 2 * MAX_COORDINATES + 1):
            beam = self._keep(child for box in parents for child in self._children(box, _CHILDREN))
            seen += beam
            record = max(seen, key=lambda found: found.score, default=None)
            if record is None or depth > max(len(record.box) + 1, MAX_COORDINATES):
                break
            parents = [found.box for found in beam if perfect - self._cost(found.box) > record.score]
        leaders = sorted(seen, key=lambda found: -found.score)[:_CHILDREN]
        return max(map(self._polished, leaders), key=lambda found: found.score, default=None)

    def _scan(self, box: Box, tried: IntArray) -> tuple[FloatArray, IntArray]:
        counts = np.zeros((len(tried), MAX_THRESHOLDS + 1, 2))
        gains, rungs = np.zeros(len(tried)), np.zeros(len(tried), dtype=np.int64)
        pairs = np.array(box, dtype=np.int64).reshape(-1, 2)
        tally(self._rungs, self._episodes, self._credits, pairs, tried, counts)
        best_rungs(counts, self._n, self._n_failed, self._xlogx, gains, rungs)
        return gains, rungs

    def _costs(self, box: Box) -> FloatArray:
        """About what each ladder would add to the cost of the box; infinity if it may not join."""
        used = [ladder for ladder, _ in box]
        named = np.unique(self._coordinates[used])
        costs = np.full(len(self._all), self._naming_cost if len(named) < MAX_COORDINATES else np.inf)
        costs[self._known] = np.where(costs[self._known] < np.inf, _KNOWN_COST, np.inf)
        for ladder in used:
            same = self._coordinates == self._coordinates[ladder]
            # "Above 0 and beyond ±1" is a clumsy way to say "above 1".
            costs[same] = np.where(self._kinds[same] == self._kinds[ladder], _BAND_COST, np.inf)
        costs[used] = np.inf
        return costs

    def _cost(self, box: Box) -> float:
        cost = 0.0
        for coordinate in {self._coordinates[ladder] for ladder, _ in box}:
            own = [(ladder, rung) for ladder, rung in box if self._coordinates[ladder] == coordinate]
            n_known = sum(ladder in self._known for ladder, _ in own)
            cost += n_known * _KNOWN_COST + (len(own) - max(n_known, 1)) * _BAND_COST
            # The usual ways to fit noise are to rule out only a few states, and to keep only a thin slice.
            excluded = sum(self._ladders[ladder].excluded[rung] for ladder, rung in own)
            if not n_known:
                cost += self._naming_cost + _shortfall(excluded, _LOOSE)
            if self._ladders[own[0][0]].relation in ("beyond", "within"):
                cost += _SIZE_COST
            if len(own) > 1:
                cost += _shortfall(1 - excluded, _THIN)
        return cost

    def _found(self, box: Box, gain: float) -> Found:
        return Found(box, (), float(gain), float(gain) - self._cost(box))

    def _children(self, box: Box, count: int) -> list[Found]:
        gains, rungs = self._scan(box, self._all)
        scores = np.where(gains > 0, gains - self._costs(box), -np.inf)
        order = np.argsort(-scores, kind="stable")[:count]
        return [self._found((*box, (j, rungs[j])), gains[j]) for j in order if scores[j] > -np.inf]

    def _probes(self) -> list[Box]:
        """A loose condition from each ladder, for coordinates that tell nothing until they are paired."""
        gains, _ = self._scan((), self._all)
        count = int(_PROBE_WORK / (self._rungs.size * _PROBE_SHARE))
        tried = np.argsort(-gains, kind="stable")[: min(count, _MAX_PROBES)]
        rungs = np.quantile(
            self._rungs[:: 1 + len(self._rungs) // 500, tried], 1 - _PROBE_SHARE, axis=0, method="lower"
        )
        return [((j, max(int(rung) - 1, 0)),) for j, rung in zip(tried, rungs, strict=True)]

    def _keep(self, candidates: Iterable[Found]) -> list[Found]:
        """The best candidates that differ in their ladders, each with its thresholds tuned."""
        distinct: dict[frozenset[int], Box] = {}
        for found in sorted(candidates, key=lambda found: -found.score):
            distinct.setdefault(frozenset(ladder for ladder, _ in found.box), found.box)
        return [self._tuned(box) for box in list(distinct.values())[:_BEAM]]

    def _tuned(self, box: Box) -> Found:
        for _ in range(2 * len(box)):
            (ladder, _), rest = box[0], box[1:]
            gains, rungs = self._scan(rest, np.array([ladder]))
            box = (*rest, (ladder, rungs[0]))
        return self._found(box, gains[0])

    def _polished(self, found: Found) -> Found:
        """Drop, swap or add one condition at a time for as long as that raises the score."""
        while True:
            parts = [found.box[:k] + found.box[k + 1 :] for k in range(len(found.box))]
            grown = [child.box for box in (*parts, found.box) for child in self._children(box, _CHILDREN)]
            better = max(
                map(self._tuned, filter(None, parts + grown)), key=lambda found: found.score, default=found
            )
            if better.score <= found.score + 1e-9:
                conditions = tuple(self._ladders[j].condition(rung) for j, rung in sorted(found.box))
                return Found(found.box, conditions, found.gain, found.score)
            found = better


def _shortfall(share: float, enough: float) -> float:
    return 2 * math.log(enough / min(max(share, 0.02), enough))


def _credits(failed: BoolArray, steps: IntArray) -> FloatArray:
    """1 for a state of a failing episode, less the risk that lasting so long adds by itself.

    Long episodes visit more places. Where they are the ones that fail, any box would seem to predict it.
    """
    if not len(steps):
        return np.zeros(0)
    rates = np.bincount(steps, failed) / np.maximum(np.bincount(steps), 1)
    credits: FloatArray = failed - np.maximum(rates - rates[0], 0)[steps]
    return credits
