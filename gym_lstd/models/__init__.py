"""Models of an environment's step, fitted to a log, and episodes imagined with them."""

import numpy as np

from gym_lstd import spaces
from gym_lstd.models.base import Model, Outcome
from gym_lstd.models.conditional import QUICK, THOROUGH, Effort
from gym_lstd.models.learned import LearnedModel
from gym_lstd.models.rollouts import Rollouts, roll_out
from gym_lstd.models.tabular import TabularModel
from gym_lstd.transitions import Transitions

__all__ = [
    "QUICK",
    "THOROUGH",
    "Effort",
    "LearnedModel",
    "Model",
    "Outcome",
    "Rollouts",
    "TabularModel",
    "fit_model",
    "roll_out",
    "suits_a_model",
]

_RARELY_NEW = 0.02
_FEWEST_ROWS, _MOST_COLUMNS = 100, 5000


def suits_a_model(log: Transitions) -> bool:
    """Whether there are the rows to learn a step from, and the observations are no images or the like."""
    arrays = spaces.leaves(log.observations)
    too_rich = any(array.ndim == 4 for array in arrays) or spaces.item_size(log.observations) > _MOST_COLUMNS
    return not too_rich and log.has_target.sum() >= _FEWEST_ROWS


def fit_model(log: Transitions, rng: np.random.Generator, effort: Effort = THOROUGH) -> Model:
    """A table where a further step would nearly always repeat a logged pair, else a learned model."""
    counts = np.bincount(spaces.label_rows((log.observations, log.actions)))
    # By Good and Turing, the share of pairs seen once is the chance that the next is new.
    if (counts == 1).sum() <= _RARELY_NEW * len(log):
        return TabularModel(log)
    return LearnedModel(log, rng, effort)
