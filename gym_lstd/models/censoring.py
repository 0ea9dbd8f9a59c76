"""A model of where recordings stop."""

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models import suits_a_model
from gym_lstd.models.sparse.regression import fit_sparse
from gym_lstd.models.variables import Variables
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.layout import changes

_FEWEST_STOPS = 20
_MOST_FITTED, _ROWS_AT_ONCE = 50_000, 200_000


def censoring_weights(batch: Transitions, rows: IntArray, go_on: BoolArray) -> FloatArray:
    """For some rows, 1 over the chance that the recording of their episode lasted until them.

    Args:
        go_on: which of them should have a successor.
    """
    firsts = changes(batch.episodes[rows])
    stops = np.roll(firsts, -1) & go_on
    if stops.sum() < _FEWEST_STOPS or not suits_a_model(batch):
        return np.ones(len(rows))
    variables = Variables(batch[:_MOST_FITTED] if len(batch) > _ROWS_AT_ONCE else batch)

    def inputs(chosen: IntArray) -> FloatArray:
        now = variables(*spaces.take((batch.observations, batch.actions), chosen))
        return np.vstack([now, batch.rewards[chosen], batch.steps[chosen]])

    fitted = np.random.default_rng(0).permutation(np.flatnonzero(go_on))[:_MOST_FITTED]
    hazard = fit_sparse(variables.grid(inputs(rows[fitted])), 1.0 * stops[fitted], logistic=True)
    if hazard.terms.columns <= {len(variables.ordered) + 1}:  # the same for all rows of one step
        return np.ones(len(rows))
    hazards = np.concatenate(
        [hazard(inputs(block)) for block in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)]
    )
    costs = -np.log1p(-hazards.clip(max=0.95)) * go_on
    earlier = costs.cumsum() - costs
    return np.asarray(np.exp((earlier - earlier[firsts][firsts.cumsum() - 1]).clip(max=30)))
