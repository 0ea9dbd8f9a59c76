"""The value that the correction gives to logged next states, and the steps left that it reads them with."""

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.models import Effort, Rollouts, roll_out
from gym_lstd.models.columns import Encoder, as_matrix, limits
from gym_lstd.models.cross_fit import CrossFit
from gym_lstd.models.imagination import Imagined
from gym_lstd.models.sparse.regression import fit_sparse
from gym_lstd.models.sparse.search import Grid
from gym_lstd.models.value import ImaginedValue, fit_imagined_value
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.spaces import Batch

_MOST_ENCODED, _ROWS_AT_ONCE = 10_000, 200_000
_BRANCHES, _BRANCH_STEPS = 3000, 3
_VALUE_ROUNDS, _TRACE = [Effort((32, 32), steps, 30) for steps in (100, 200)], 0.7


def usual_steps_left(fit: CrossFit, visits: Rollouts, horizon: int | None) -> FloatArray:
    """For each logged row, how many the target would on average have left in its state."""
    log, variables = fit.log, fit.variables
    if horizon is None or not visits.times.any():
        return np.full(len(log), horizon or np.inf, np.float64)
    some = visits[:_BRANCHES]
    times = fit_sparse(
        Grid.of(variables.states(some.observations), variables.ordered[: variables.n_states]), some.times
    )
    blocks = (
        spaces.take(log.observations, slice(first, first + _ROWS_AT_ONCE))
        for first in range(0, len(log), _ROWS_AT_ONCE)
    )
    passed = np.concatenate([times(variables.states(block)) for block in blocks])
    return np.asarray(horizon - passed.clip(0, horizon - 1))


def state_encoder(fit: CrossFit, observations: Batch) -> Encoder:
    """Of the columns that matter among those of `observations`, which are the models' or the user's."""
    matrix = as_matrix(
        spaces.take(observations, slice(None, None, 1 + spaces.batch_length(observations) // _MOST_ENCODED))
    )
    columns = np.unique(np.concatenate([model.relevant for model in fit.models]))
    columns, discrete = columns[columns < matrix.shape[1]], limits(fit.log.observation_space)[2]
    return Encoder.of(matrix, discrete[: matrix.shape[1]], columns if len(columns) else np.zeros(1, np.int64))


def branches(
    fit: CrossFit, target: Policy, rows: IntArray, n_steps: int, rng: np.random.Generator
) -> tuple[Rollouts, IntArray]:
    """Short episodes from the states of some logged rows, and those rows in the order of the episodes."""
    rows = rows[np.argsort(fit.folds[rows], kind="stable")]
    roots = spaces.take(fit.log.observations, rows)
    with seeded_global_random(rng):
        return roll_out(fit.models, target, roots, n_steps, rng, fit.folds[rows]), rows


def fit_next_value(
    fit: CrossFit, target: Policy, imagined: Imagined, steps_left: FloatArray, rng: np.random.Generator
) -> ImaginedValue:
    """The correction reads it at logged states, so it is also fitted to a few steps from those."""
    runs, rows = branches(fit, target, rng.integers(len(fit.log), size=_BRANCHES), _BRANCH_STEPS, rng)
    return fit_imagined_value(
        imagined.with_branches(runs, steps_left[rows].round()),
        state_encoder(fit, fit.log.observations),
        _VALUE_ROUNDS,
        _TRACE,
        rng,
    )
