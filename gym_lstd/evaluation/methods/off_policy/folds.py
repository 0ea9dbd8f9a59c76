"""What rows that a model has not seen say about its value of a target."""

from dataclasses import dataclass

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.evaluation.methods.off_policy.imagination import Imagined
from gym_lstd.evaluation.methods.off_policy.values import ImaginedValue
from gym_lstd.models import LearnedModel, Outcome
from gym_lstd.models.cells import Cells
from gym_lstd.models.soap import Singles
from gym_lstd.transitions import Transitions

_DRAWS = 4
_CELL = 6
_ACTION_STRETCH = 2  # a row stands in for the target's step only if its action is close
_MOST_VISITS = 20_000
_EVEN_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Evidence:
    """One number for each held-out row.

    Attributes:
        weights: how often the target meets it, discounted.
        surprises: its reward and next value, less what the model expected of them.
        reward_surprises: the same for the reward alone.
        bellman_errors: its reward and next value, less the value of its own state.
    """

    weights: FloatArray
    surprises: FloatArray
    reward_surprises: FloatArray
    bellman_errors: FloatArray


class Fold:
    """Some rows of a log, and a model that was fitted without them."""

    def __init__(
        self, log: Transitions, rows: IntArray, model: LearnedModel, rng: np.random.Generator
    ) -> None:
        self.rows, self.model = rows, model
        self.batch = batch = log[rows]
        self.real = Outcome(
            batch.next_observations, batch.rewards, batch.rewards, batch.terminated, batch.durations
        )
        self._drawn = [model(batch.observations, batch.actions, rng) for _ in range(_DRAWS)]
        self._inputs = model.inputs(batch.observations, batch.actions)
        self._stretch = np.ones(self._inputs.shape[1], np.float32)
        self._stretch[model.state.width :] = _ACTION_STRETCH
        self._usable = np.flatnonzero(batch.has_target | ~batch.has_target.any())
        self._cells = Cells(self._inputs[self._usable] * self._stretch, _CELL, rng)

    def evidence(self, imagined: Imagined, value: ImaginedValue, rng: np.random.Generator) -> Evidence:
        """Share out the visits of this model's imagined episodes among the rows that are like them."""
        count = max(min(_MOST_VISITS, 4 * len(imagined.rows)), len(self.rows))
        drawn, total = imagined.draw(count, rng), imagined.visits.sum()
        inputs = self.model.inputs(*spaces.take((imagined.rows.observations, imagined.rows.actions), drawn))
        members, cells = self._usable[self._cells.members], self._cells.of(inputs * self._stretch, rng)
        weights = np.zeros(len(self.rows))
        weights[members] = (
            np.bincount(cells, minlength=len(members))[:, np.newaxis] * total / count / members.shape[1]
        )
        weights[self._usable] = balance(
            weights[self._usable], self._inputs[self._usable], total * inputs.mean(axis=0, dtype=np.float64)
        )

        # A row is judged with the steps left of some visit to its cell.
        visit_of_cell, visits = (rng.integers(count, size=n) for n in (len(members), len(self.rows)))
        visit_of_cell[cells] = np.arange(count)
        visits[members] = visit_of_cell[:, np.newaxis]
        steps_left, gamma = imagined.steps_left[drawn[visits]], imagined.estimand.gamma
        real, known = backed_up(self.real, value, gamma, steps_left), self.batch.has_target
        return Evidence(
            weights=weights,
            surprises=known * (real - self.action_values(value, gamma, steps_left)),
            reward_surprises=self.batch.rewards
            - np.mean([draw.mean_rewards for draw in self._drawn], axis=0),
            bellman_errors=known * (real - value(self.batch.observations, steps_left)),
        )

    def action_values(self, value: ImaginedValue, gamma: float, steps_left: FloatArray) -> FloatArray:
        """What the model expects of each row's reward and next value."""
        return np.asarray(
            np.mean([backed_up(draw, value, gamma, steps_left) for draw in self._drawn], axis=0)
        )


def backed_up(outcome: Outcome, value: ImaginedValue, gamma: float, steps_left: FloatArray) -> FloatArray:
    """The reward of each step, and the discounted value of what follows."""
    if outcome.terminated.all():
        return outcome.mean_rewards
    later = value(outcome.next_observations, steps_left - outcome.durations)
    return np.asarray(outcome.mean_rewards + gamma**outcome.durations * ~outcome.terminated * later)


def balance(weights: FloatArray, inputs: Singles, wanted: FloatArray) -> FloatArray:
    """Weights near these, with the same total, whose sum of `inputs` comes close to `wanted`.

    This is the ridge form of calibration (Deville and Sarndal, 1992). It cancels whatever part of the
    model's error is linear in the inputs, and makes the weights large where the target leaves the data.
    """
    give = weights + _EVEN_SHARE * weights.mean()
    centred = inputs - give @ inputs / give.sum()
    gram = (centred.T * give) @ centred + give.mean() * np.eye(inputs.shape[1])
    return np.asarray(weights + give * (centred @ np.linalg.solve(gram, wanted - weights @ inputs)))
