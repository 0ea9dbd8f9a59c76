"""Testing whether the observation is the whole state: does the step before predict a model's errors?"""

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.models import LearnedModel, Model
from gym_lstd.models.columns import as_matrix
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

_MOST_ROWS, _MOST_COLUMNS, _ROWS_PER_TERM = 4000, 40, 5
_DRAWS = 4


def share_from_history(log: Transitions, model: Model, rng: np.random.Generator) -> float:
    """The share of a step's variance that the step before explains and the model does not.

    It is the greater of the reward's share and the mean share of the observation's columns.
    """
    rows = 1 + np.flatnonzero(log.continues[:-1] & log.next_known[1:] & ~log.terminated[1:])
    rows = rng.permutation(rows)[:_MOST_ROWS]
    width = as_matrix(spaces.take(log.observations, [0])).shape[1]
    columns = (model.state.columns if isinstance(model, LearnedModel) else np.arange(width))[:_MOST_COLUMNS]

    def results(observations: Batch, rewards: FloatArray) -> FloatArray:
        return np.column_stack([as_matrix(observations)[:, columns], rewards])

    observations, actions = spaces.take((log.observations, log.actions), rows)
    now, before = (
        np.hstack([as_matrix(each[0])[:, columns], as_matrix(each[1])])
        for each in ((observations, actions), spaces.take((log.observations, log.actions), rows - 1))
    )
    before = np.column_stack([before, log.rewards[rows - 1]])
    if len(rows) < _ROWS_PER_TERM * (now.shape[1] + before.shape[1]):
        return 0.0
    real = results(spaces.take(log.next_observations, rows), log.rewards[rows])
    draws = [model(observations, actions, rng) for _ in range(_DRAWS)]
    errors = real - np.mean([results(draw.next_observations, draw.mean_rewards) for draw in draws], axis=0)
    left = _unexplained(errors, np.hstack([now, before]))
    explained = _unexplained(errors, now) - left * (1 + 2 * before.shape[1] / len(rows))
    spread = np.minimum(real.var(axis=0), (real - results(observations, np.zeros(len(rows)))).var(axis=0))
    varies = spread > 1e-10 * np.mean(real**2, axis=0)
    shares = np.divide(explained, spread, out=np.zeros_like(spread), where=varies).clip(0, 1)
    return float(max(shares[-1], shares[:-1].sum() / max(varies[:-1].sum(), 1)))


def _unexplained(targets: FloatArray, terms: FloatArray) -> FloatArray:
    terms = (terms - terms.mean(axis=0)) / (terms.std(axis=0) + 1e-30)
    return np.asarray((targets - terms @ np.linalg.lstsq(terms, targets, rcond=1e-6)[0]).var(axis=0))
