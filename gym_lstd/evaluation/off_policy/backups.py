"""A step's reward and the value of what follows it: as logged, and as a held-out model expects."""

from dataclasses import dataclass

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.models.cross_fit import CrossFit
from gym_lstd.models.value import ImaginedValue
from gym_lstd.spaces import Batch


@dataclass(frozen=True, eq=False)
class Backups:
    """Of rows that each have so many steps left. Where no step follows another there is no value."""

    fit: CrossFit
    value: ImaginedValue | None
    gamma: float

    def of_states(self, observations: Batch, steps_left: FloatArray) -> FloatArray:
        return self.value(observations, steps_left) if self.value else np.zeros(len(steps_left))

    def logged(self, rows: IntArray, steps_left: FloatArray) -> FloatArray:
        log = self.fit.log
        durations = log.durations[rows]
        later = self.of_states(spaces.take(log.next_observations, rows), steps_left - durations)
        return np.asarray(log.rewards[rows] + self.gamma**durations * ~log.terminated[rows] * later)

    def expected(
        self,
        rows: IntArray,
        steps_left: FloatArray,
        draws: IntArray | int,
        rng: np.random.Generator,
        actions: Batch | None = None,
    ) -> tuple[FloatArray, FloatArray]:
        """The mean over the draws, and that of the next value alone. `actions` replace the logged."""
        log, counts = self.fit.log, np.broadcast_to(draws, len(rows))
        places, sums = np.arange(len(rows)).repeat(counts), np.zeros((2, len(rows)))
        for model, chosen in self.fit.held_out(rows[places]):
            own = places[chosen]
            taken = spaces.take(log.actions, rows[own]) if actions is None else spaces.take(actions, own)
            step = model(spaces.take(log.observations, rows[own]), taken, rng)
            later = self.gamma**step.durations * self.of_states(
                step.next_observations, steps_left[own] - step.durations
            )
            for total, values in zip(
                sums, (step.expected_rewards + (1 - step.end_chances) * later, later), strict=True
            ):
                total[own[0] : own[-1] + 1] += np.bincount(own - own[0], values)
        return sums[0] / counts, sums[1] / counts

    def errors(
        self, rows: IntArray, steps_left: FloatArray, draws: IntArray | int, rng: np.random.Generator
    ) -> FloatArray:
        """What was logged, less what was expected. A row without its next state still shows its reward."""
        log = self.fit.log
        expected, later = self.expected(rows, steps_left, draws, rng)
        return (
            np.where(log.has_target[rows], self.logged(rows, steps_left), log.rewards[rows] + later)
            - expected
        )
