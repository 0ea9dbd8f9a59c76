"""A table under a horizon. Every row serves at every time, so backward induction solves LSTD's system."""

import numpy as np

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.evaluation.fitting.sample import Sample
from gym_lstd.evaluation.fitting.table import Table, Visits
from gym_lstd.features import FeatureMap
from gym_lstd.features.timed import Timed

_MOST_ENTRIES = 100_000
_FEWEST_KNOTS = 12
_TIMES_FOR_ERRORS = 40


class TimedTable(Table):
    """Values are kept at some numbers of steps left, all of them if they fit, and are linear in between."""

    def __init__(self, sample: Sample, features: FeatureMap, horizon: int) -> None:
        self.horizon = horizon
        count = max(_MOST_ENTRIES // len(features.names), _FEWEST_KNOTS)
        self.knots: IntArray = np.arange(1, horizon + 1)
        if count < horizon:
            self.knots = np.unique(np.ceil(horizon * np.linspace(0, 1, count + 1)[1:] ** 2)).astype(np.int64)
        super().__init__(sample, features)

    def _solve(self, rewards: FloatArray) -> None:
        self.rewards, self.residual = rewards, 0.0
        self.values, kept = np.zeros(len(self.unseen)), set(self.knots.tolist())
        self.history = [self.values]
        for left in range(1, self.horizon + 1):
            self.q = rewards + self.moves @ self.values
            self.guess = float(self.q @ self.rarity / self.rarity.sum())
            self.values = self.choices @ self.q + self.guess * self.unseen
            if left in kept:
                self.history.append(self.values)

    def _values_with(self, steps_left: int | None) -> FloatArray:
        left = self.horizon if steps_left is None else steps_left
        place = float(np.interp(left, np.append(0, self.knots), np.arange(len(self.history))))
        below, above = self.history[int(place)], self.history[int(np.ceil(place))]
        return np.asarray(below + (place % 1) * (above - below))

    def _follow(self, first: FloatArray, steps_left: int | None) -> Visits:
        """A row's error is the mean of those that it has at each time, weighted by the visits then."""
        total = self.horizon if steps_left is None else steps_left
        states, pairs, errors = np.zeros_like(first), np.zeros(len(self.q)), np.zeros(len(self.pair_of_row))
        for times in np.array_split(np.arange(total, 0, -1), min(total, _TIMES_FOR_ERRORS)):
            met = np.zeros_like(pairs)
            for _ in times:
                states += first
                met += (chosen := first @ self.choices)
                first = chosen @ self.moves
            later = self._values_with(int(times[len(times) // 2]) - 1)
            met += 1e-300  # so that a pair which is never met has an error too
            errors += met[self.pair_of_row] * self._errors(self.rewards + self.moves @ later, later)
            pairs += met
        return Visits(states, pairs, errors / pairs[self.pair_of_row])

    def _gather(self, at_pairs: FloatArray, at_states: FloatArray) -> FloatArray:
        gathered = np.zeros_like(at_states)
        for _ in range(self.horizon):
            gathered = at_states + self.choices @ (at_pairs + self.moves @ gathered)
        return gathered

    def _as_linear(self) -> tuple[FeatureMap, FloatArray, float]:
        values = np.array(self.history[1:])
        guesses = values[:, -1:]
        at_knots = np.hstack([guesses, np.where(self._final, 0, values)[:, :-1] - guesses])
        n_states = values.shape[1] - 1
        return Timed(self.features, self.knots, n_states), np.append(np.zeros(n_states), at_knots), 0.0
