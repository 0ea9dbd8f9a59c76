"""A model of a step in which every part is a sparse regression."""

import numpy as np
from scipy.special import expit

from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.models.base import NOVEL, Outcome, SmoothModel
from gym_lstd.models.columns import as_matrix
from gym_lstd.models.noise import Donors
from gym_lstd.models.rules import Idle, MaskRule, shows_next
from gym_lstd.models.shape import Levels, Shape
from gym_lstd.models.sparse.regression import Regression, Regressions, fit_sparse
from gym_lstd.models.sparse.search import Grid
from gym_lstd.models.sparse.terms import LINEAR, Factor
from gym_lstd.models.variables import Variables
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

_FEW_COLUMNS = 16  # with more, only those that lead to the rewards are modelled
_MOST_COLUMNS = 64
_FEWEST_ENDINGS, _SHARP = 20, 100
_STRAY_ROWS = 5
_MARGIN = 0.25  # of a column's range in the log


class SparseModel(SmoothModel):
    """The mean next state, and then with its help the reward and the chance of an ending.

    Steps that end an episode have a reward of their own. A step's noise is that of a similar logged row.

    Args:
        grid: the log's variables.
        weights: one for each row.
        all_go_on: whether the next state is learnt from the steps that end an episode too.
    """

    def __init__(
        self,
        log: Transitions,
        variables: Variables,
        grid: Grid,
        weights: FloatArray,
        rng: np.random.Generator,
        all_go_on: bool = False,
    ) -> None:
        self._variables, ended = variables, log.terminated
        shown = shows_next(log, as_matrix(log.observations), as_matrix(log.next_observations)) & (
            all_go_on | ~ended
        )
        now, later = grid.inputs[: variables.n_states], variables.states(log.next_observations)
        changes = (now != later)[:, shown].any(axis=1)

        def fit_payment(grid: Grid) -> list[Regression]:
            rewards = [
                fit_sparse(grid[rows], log.rewards[rows], weights[rows])
                for rows in (~ended, ended)
                if rows.any()
            ]
            return [
                rewards[0],
                rewards[-1],
                fit_sparse(grid, ended.astype(np.float64), weights, logistic=True),
                fit_sparse(grid, log.durations, weights),
            ]

        used = (
            set(range(len(now)))
            if len(now) <= _FEW_COLUMNS
            else variables.states_behind(Regressions(fit_payment(grid)).terms.columns)
        )
        steps, going_on = dict[int, Regression](), grid[shown]
        while (waiting := [one for one in sorted(used) if changes[one] and one not in steps]) and len(
            steps
        ) < _MOST_COLUMNS:
            for one in waiting:
                steps[one] = fit_sparse(
                    going_on, later[one, shown], weights[shown], start=[(Factor(one, LINEAR),)]
                )
                used |= variables.states_behind(steps[one].terms.columns)
        self._moving, self._step = np.array(list(steps), np.int64), Regressions(list(steps.values()))
        self._labels = np.flatnonzero(~variables.ordered[self._moving])
        means = self._step(grid.inputs)
        grid = grid.beside(means)
        self._payment = Regressions(fit_payment(grid))
        in_use = np.array(sorted(used | variables.states_behind(self._payment.terms.columns)), np.int64)
        self.relevant = np.flatnonzero(np.isin(variables.packing.owners, in_use))
        # A few stray rows show next to nothing of what happens out there.
        stray = min(_STRAY_ROWS, len(grid) // 100)
        self._least, self._most = np.partition(grid.inputs, [stray, -stray - 1], axis=1)[
            :, [stray, -stray - 1]
        ].T
        self._read = np.array(
            sorted(
                {
                    *in_use,
                    *self._step.terms.columns,
                    *self._payment.terms.columns,
                    *range(len(now), len(variables.ordered)),
                }
            ),
            np.int64,
        )

        paid = self._payment(grid.inputs)
        # An ending that the fit tells without fail is a rule, and no chance.
        self._sharpness = _SHARP if ended.sum() >= _FEWEST_ENDINGS and ((paid[2] > 0) == ended).all() else 1
        errors = np.vstack(
            [
                later[self._moving] - means,
                log.durations - paid[3],
                log.rewards - np.where(ended, paid[1], paid[0]),
            ]
        )
        self._donors = self._last_donors = None
        if shown.any():
            self._donors = Donors(grid.inputs[self._read][:, shown], errors[:, shown], weights[shown])
            self._jumps = np.where(now != later, later, np.nan)[self._moving[self._labels]][:, shown]
            self._shape = Shape(
                now[self._moving][:, shown].T,
                later[self._moving][:, shown].T,
                variables.low[self._moving],
                variables.high[self._moving],
                formulas=False,
            )
            self._levels = Levels(later[self._moving][:, shown])
            self._donors.allow_for(lambda drawn: self._shape.within_bounds(drawn.T).T, means[:, shown], rng)
            self._idle = Idle(
                now[:, shown].T, later[:, shown].T, np.union1d(self._moving, np.flatnonzero(~changes)), rng
            )
        if ended.any():
            self._last_donors = Donors(grid.inputs[self._read][:, ended], errors[-1:, ended], weights[ended])
        # A product of hinges grows without limit outside the log. A reward may pass it by as much again.
        self._reward_bounds = log.rewards.min() - np.ptp(log.rewards), log.rewards.max() + np.ptp(log.rewards)
        self._masks = None if log.masks is None else MaskRule(as_matrix(log.observations), log.masks)

    def _expect(self, observations: Batch, actions: Batch) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The inputs; the moving columns' means; two rewards, the log odds of ending and the duration."""
        inputs = self._variables(observations, actions)
        means = self._step(inputs)
        inputs = np.concatenate([inputs, means])
        paid = self._payment(inputs)
        paid[:2] = paid[:2].clip(*self._reward_bounds)
        return inputs, means, paid

    def __call__(self, observations: Batch, actions: Batch, rng: np.random.Generator) -> Outcome:
        inputs, means, (going_on, ending, log_odds, durations) = self._expect(observations, actions)
        later, read, chances = (
            inputs[: self._variables.n_states],
            inputs[self._read],
            expit(self._sharpness * log_odds),
        )
        ended, noise = rng.random(len(chances)) < chances, np.zeros(len(chances))
        if self._donors:
            donors = self._donors.draw(read, rng)
            errors = self._donors.errors.take(donors, axis=1)
            drawn, noise = means + errors[:-2], errors[-1]
            self._levels.round(drawn, self._shape.whole, rng)
            drawn = self._shape.impose(drawn.T).T
            if len(self._labels):  # a category has no mean, so it goes where its donor's went, if that moved
                jumps = self._jumps[:, donors]
                drawn[self._labels] = np.where(np.isnan(jumps), later[self._moving[self._labels]], jumps)
            later[self._moving], durations = drawn, durations + errors[-2]
            self._idle.stir(later.T, rng)
        if self._last_donors and ended.any():
            noise[ended] = self._last_donors.errors[0, self._last_donors.draw(read[:, ended], rng)]
        rewards, expected = np.where(ended, ending, going_on), chances * ending + (1 - chances) * going_on
        return Outcome(
            self._variables.observations(later),
            rewards + noise,
            rewards,
            ended,
            durations.round(9).clip(1),
            chances,
            expected,
        )

    def mean_step(self, observations: Batch, actions: Batch) -> tuple[FloatArray, FloatArray]:
        _, means, paid = self._expect(observations, actions)
        later, numbers = as_matrix(observations), self._variables.ordered[self._moving]
        later[:, self._variables.packing.firsts[self._moving[numbers]]] = means[numbers].T
        return later, paid[0]

    def novelty(self, observations: Batch, actions: Batch) -> FloatArray:
        """By how far some variable that matters lies outside its range in the log."""
        read = self._read[self._read < len(self._variables.ordered)]
        inputs, least, most = (
            self._variables(observations, actions)[read].T,
            self._least[read],
            self._most[read],
        )
        excess = np.maximum(least - inputs, inputs - most) / (most - least + 1e-6 * np.abs(most) + 1e-30)
        return np.asarray(1 + (NOVEL - 1) / _MARGIN * excess.max(axis=1))

    def masks(self, observations: Batch) -> BoolArray | None:
        return None if self._masks is None else self._masks(as_matrix(observations))
