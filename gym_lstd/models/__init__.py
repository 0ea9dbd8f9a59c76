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
]

_RARELY_NEW = 0.02


def fit_model(log: Transitions, rng: np.random.Generator, effort: Effort = THOROUGH) -> Model:
    """A table where a further step would nearly always repeat a logged pair, else a learned model."""
    counts = np.bincount(spaces.label_rows((log.observations, log.actions)))
    # By Good and Turing, the share of pairs seen once is the chance that the next is new.
    if (counts == 1).sum() <= _RARELY_NEW * len(log):
        return TabularModel(log)
    return LearnedModel(log, rng, effort)
