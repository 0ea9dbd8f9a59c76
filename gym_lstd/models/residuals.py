"""What a model of a step misses: whether another does better, and whether a network might."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.base import SmoothModel
from gym_lstd.models.columns import Encoder, as_matrix
from gym_lstd.models.conditional import QUICK
from gym_lstd.models.losses import Squares
from gym_lstd.models.perceptron import Perceptron, train
from gym_lstd.models.rules import shows_next
from gym_lstd.models.variables import Variables
from gym_lstd.transitions import Transitions

# These were chosen on the tasks of benchmarks/off_policy. Errors are in units of their outcome's spread.
_EXACT, _NEGLIGIBLE, _SMALL = 0.003, 0.05, 0.25
_LESS_THAN_NOISE = 0.85  # the upper quartile of pure noise is 1.15
_CLEAR_GAIN, _CLEARLY_BETTER = 0.04, 0.1  # in the mean logarithm of the errors
_FAR_BETTER = 0.5
_BEYOND_CHANCE = 4.0  # standard errors
_PROBE_STEPS = 150


@dataclass(frozen=True, eq=False)
class Residuals:
    """A row for each of some outcomes of a step, with what happened and the model's error; NaN if unknown.

    The last is the reward.
    """

    outcomes: FloatArray
    errors: FloatArray

    @classmethod
    def of(cls, model: SmoothModel, batch: Transitions, columns: IntArray) -> "Residuals":
        """For the change in these columns and for the reward, where the episode goes on."""
        now, later = as_matrix(batch.observations), as_matrix(batch.next_observations)
        means, rewards = model.mean_step(batch.observations, batch.actions)
        later[~shows_next(batch, now, later) | batch.terminated] = np.nan
        paid = np.where(~batch.terminated | batch.terminated.all(), batch.rewards, np.nan)
        return cls(
            np.vstack([(later - now).T[columns], paid]),
            np.vstack([(later - means).T[columns], paid - rewards]),
        )

    @cached_property
    def spreads(self) -> FloatArray:
        """The standard deviation of each outcome, or a little of its size if it is constant."""
        centres = known_means(self.outcomes)
        return np.asarray(
            np.sqrt(known_means((self.outcomes.T - centres).T ** 2)) + 1e-3 * np.abs(centres) + 1e-150
        )

    @cached_property
    def _root_mean_squares(self) -> FloatArray:
        return np.asarray(np.sqrt(known_means(self.errors**2)) / self.spreads + _EXACT)

    @cached_property
    def _sizes(self) -> FloatArray:
        """For the state, upper quartiles, since a few collisions would decide the squares.

        For the reward only the mean matters, however rare the steps that make it.
        """
        typical = [
            np.quantile(np.abs(row[~np.isnan(row)]), 0.75) if not np.isnan(row).all() else 0
            for row in self.errors[:-1]
        ]
        return np.append(typical / self.spreads[:-1] + _EXACT, self._root_mean_squares[-1])

    @property
    def is_nearly_exact(self) -> bool:
        """Whether what is left is mostly small, and so is likelier a poor fit than noise."""
        of_state, of_reward = self._sizes[:-1].max(initial=0), self._sizes[-1]
        return bool(
            of_state < _LESS_THAN_NOISE if of_state > 1.5 * _EXACT else 1.5 * _EXACT < of_reward < _SMALL
        )

    @property
    def are_small(self) -> BoolArray:
        """The same for each outcome."""
        return self._root_mean_squares < _SMALL

    @property
    def is_exact(self) -> bool:
        """Whether too little is left for anything hidden to matter."""
        return bool(self._sizes.max() < _NEGLIGIBLE)

    def far_below(self, other: "Residuals") -> bool:
        """Whether these are far smaller as a rule, or for a reward of which the other misses much."""
        gains = np.log(other._sizes / self._sizes)
        return bool(gains.mean() > _FAR_BETTER or (other._sizes[-1] > _SMALL and gains[-1] > _FAR_BETTER / 2))

    def follow(self, clues: FloatArray) -> bool:
        """Whether some error is clearly correlated with some row of `clues`."""
        errors, clues = np.nan_to_num(self.errors), clues - clues.mean(axis=1, keepdims=True)
        chance = np.sqrt(errors**2 @ clues.T**2)
        return bool((np.abs(errors @ clues.T) > _BEYOND_CHANCE * chance).any())

    def beats(self, other: "Residuals") -> bool:
        """Whether these are clearly smaller as a rule, and not by overlooking rare steps."""
        gains = np.log(other._sizes / self._sizes), np.log(other._root_mean_squares / self._root_mean_squares)
        return bool(gains[0].mean() > _CLEARLY_BETTER and gains[1].mean() > -gains[0].mean() / 2)


def known_means(rows: FloatArray) -> FloatArray:
    """The mean of each row apart from its NaNs, or 0 if there is nothing else."""
    return np.asarray(np.nansum(rows, axis=1) / (~np.isnan(rows)).sum(axis=1).clip(1))


def changing_numbers(batch: Transitions, variables: Variables, relevant: IntArray) -> IntArray:
    """Those of the relevant columns that are no category, and that ever change."""
    packing, rows = variables.packing, batch.next_known & ~batch.terminated
    columns = np.intersect1d(relevant, packing.firsts[~packing.merged])
    now, later = (
        as_matrix(side)[np.ix_(rows, columns)] for side in (batch.observations, batch.next_observations)
    )
    return np.asarray(columns[(now != later).any(axis=0)])


def network_explains(
    missed: Residuals, batch: Transitions, relevant: IntArray, held_out: BoolArray, rng: np.random.Generator
) -> bool:
    """Whether a small network, briefly trained, predicts the errors of the held-out rows."""
    matrix = as_matrix((batch.observations, batch.actions))
    inputs = Encoder.of_pairs(matrix, batch.observation_space, batch.action_space, relevant)(matrix)
    units = (np.sqrt(known_means(missed.errors**2)) + _EXACT * missed.spreads)[:, np.newaxis]
    probe = Perceptron.random([inputs.shape[1], *QUICK.hidden, len(units)], rng)
    targets = Squares(np.nan_to_num(missed.errors / units).clip(-5, 5).T[~held_out].astype(np.float32))
    train(probe, inputs[~held_out], targets, batch.episodes[~held_out] % 6 == 0, _PROBE_STEPS, rng)
    left = missed.errors[:, held_out] - units * probe(inputs[held_out]).T
    before, after = (
        np.sqrt(known_means(errors**2)) + _EXACT * missed.spreads
        for errors in (missed.errors[:, held_out], left)
    )
    return bool(np.log(before / after).mean() > _CLEAR_GAIN)
