"""Weights under which the log's rows look like a target's imagined steps, in all that bears on its value."""

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.evaluation.off_policy.backups import Backups
from gym_lstd.models import Rollouts
from gym_lstd.models.columns import as_matrix, limits
from gym_lstd.models.cross_fit import CrossFit
from gym_lstd.models.sparse.regression import fit_sparse
from gym_lstd.models.sparse.search import Grid
from gym_lstd.models.sparse.terms import LINEAR, Factor
from gym_lstd.models.weights import fit_weights
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.spaces import Batch
from gym_lstd.transitions.folds import sample_rows

_MOST_ROWS, _ROWS_AT_ONCE = 60_000, 100_000
_FEW_COLUMNS = 32
_STRICTNESS = 1, 2  # a term that chance picked for the errors would double their luck in the correction
_MOST_FOR_SLOPES = 4000


def balanced_weights(
    backups: Backups,
    target: Policy,
    visits: Rollouts,
    steps_left: FloatArray,
    shares: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """One for each logged row, with a sum near 1.

    Args:
        visits: draws of the target's steps.
        steps_left, shares: for each logged row. Its weight is in proportion to its share.
    """
    fit, log = backups.fit, backups.fit.log
    usable = np.flatnonzero(shares)
    rows = np.intersect1d(
        usable, sample_rows(log, _MOST_ROWS * len(log) // len(usable), rng), assume_unique=True
    )
    inputs, chosen = _Inputs(fit, target, rng), spaces.take((log.observations, log.actions), rows)
    grid = inputs.grid(np.hstack([inputs(*chosen), inputs(visits.observations, visits.actions)]))
    logged, own = grid[np.arange(len(rows))], shares[rows] / shares[rows].sum()
    outcomes = (
        _linear_outcome(backups, rows, visits),
        backups.errors(rows, steps_left[rows], 4 if backups.value else 1, rng),
    )
    fits = [
        fit_sparse(logged, outcome, own, strictness=bar)
        for outcome, bar in zip(outcomes, _STRICTNESS, strict=True)
    ]
    # Even if the actions show no clear effect, or a faint one would be taken for certain to be none.
    departures = [
        (Factor(column, LINEAR),) for column in range(len(grid.inputs))[-len(fit.variables.actions) :]
    ]
    function = fit_weights(
        grid, own, [*departures, *(term for one in fits for term in one.terms.terms)], len(usable)
    )
    weights = np.zeros(len(log))
    weights[rows] = function(logged.inputs)
    others = np.setdiff1d(usable, rows, assume_unique=True)
    for first in range(0, len(others), _ROWS_AT_ONCE):
        block = others[first : first + _ROWS_AT_ONCE]
        weights[block] = function(inputs(*spaces.take((log.observations, log.actions), block)))
    return np.asarray(weights * shares / shares.sum())


class _Inputs:
    """What predicts a step or the logger's action, a model's predictions, and how odd the action is."""

    def __init__(self, fit: CrossFit, target: Policy, rng: np.random.Generator) -> None:
        self._target, self._rng = target, rng
        self._fit, variables, relevant = fit, fit.variables, fit.models[0].relevant
        packing, count = variables.packing, variables.n_states
        states = (
            np.arange(count)
            if count <= _FEW_COLUMNS
            else np.union1d(packing.owners[relevant], fit.logger.relevant)
        )
        self._variables, self._actions = (
            np.append(states, np.arange(count, len(variables.ordered))),
            range(len(states), len(states) + len(variables.actions)),
        )
        self._numbers = np.intersect1d(relevant, packing.firsts[~packing.merged])[
            : _FEW_COLUMNS * (not fit.log.terminated.all())
        ]

    def __call__(self, observations: Batch, actions: Batch) -> FloatArray:
        fit = self._fit
        later, rewards = fit.models[0].mean_step(observations, actions)
        return np.vstack(
            [
                fit.variables(observations, actions)[self._variables],
                later.T[self._numbers],
                rewards,
                fit.logger.oddness(observations, actions),
                self._departures(observations, actions),
            ]
        )

    def _departures(self, observations: Batch, actions: Batch) -> FloatArray:
        """From the target's action: whether each column differs if discrete, and else by how much."""
        masks = self._fit.models[0].masks(observations) if self._target.needs_masks else None
        with seeded_global_random(self._rng):
            gaps = as_matrix(actions) - as_matrix(self._target.act(observations, self._rng, masks))
        # A network's output varies in its last bits with the size of the batch.
        return np.where(limits(self._fit.log.action_space)[2], gaps != 0, gaps * (np.abs(gaps) > 1e-5)).T

    def grid(self, values: FloatArray) -> Grid:
        return Grid.of(values, self._fit.variables.ordered[self._variables], self._actions)


def _linear_outcome(backups: Backups, rows: IntArray, visits: Rollouts) -> FloatArray:
    """Each row's reward and change of value, were the value linear. Its few terms matter most."""
    log = backups.fit.log
    if backups.value is None:
        return log.rewards[rows]
    encoder, states = (
        backups.value.features.encoder,
        spaces.take(visits.observations, slice(_MOST_FOR_SLOPES)),
    )
    points = encoder(as_matrix(states)).astype(np.float64)
    values = backups.of_states(
        states, (backups.value.features.horizon or np.inf) - visits.times[: len(points)]
    )
    design = np.column_stack([points, visits.times[: len(points)] / (visits.times.std() or 1)])
    design -= design.mean(axis=0)
    slopes = np.linalg.solve(
        design.T @ design + 1e-3 * len(design) * np.eye(design.shape[1]), design.T @ values
    )[:-1]
    now, later = (
        encoder(as_matrix(spaces.take(side, rows))) for side in (log.observations, log.next_observations)
    )
    return np.asarray(
        log.rewards[rows]
        + np.where(log.terminated[rows], -values.mean(), log.next_known[rows] * ((later - now) @ slopes))
    )
