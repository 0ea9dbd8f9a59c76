"""An iterate of a run in a model, in terms of the user's own features."""

from dataclasses import replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.control.iteration import Iteration
from gym_lstd.control.rows import FeatureRows
from gym_lstd.features.base import column_spread, scale_columns
from gym_lstd.spaces import Batch

_MOST_STATES = 3000
_RIDGE = 1e-4


def project(iteration: Iteration, rows: FeatureRows, visited: Batch) -> Iteration:
    """The iterate whose action values are the least-squares fit to this one's, at some visited states."""
    from sklearn.linear_model import Ridge

    experience = rows.experience
    states = spaces.take(visited, experience.rng.permutation(spaces.batch_length(visited))[:_MOST_STATES])
    phi, q = rows.features(states), replace(iteration.policy, coverage=None, available=None).q_values(states)
    spread = column_spread(phi)
    # A feature that these states barely touch would otherwise get a huge weight.
    scale = 1 / np.where(spread > 0, np.maximum(spread, np.median(spread)), np.inf)
    fit = Ridge(_RIDGE * len(q)).fit(scale_columns(phi, scale), q)
    weights = fit.coef_.reshape(q.shape[1], -1).T * scale[:, np.newaxis]
    policy = rows.policy(weights, np.atleast_1d(fit.intercept_))
    return replace(iteration, policy=policy, score=np.nan)
