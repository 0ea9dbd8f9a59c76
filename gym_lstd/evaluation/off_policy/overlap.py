"""How much of a target's value rests on what the log cannot show, and how far that could move it."""

from dataclasses import dataclass

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.models import Rollouts
from gym_lstd.models.base import NOVEL
from gym_lstd.models.cross_fit import CrossFit
from gym_lstd.spaces import Batch


@dataclass(frozen=True)
class Overlap:
    """Shares of a target's steps.

    Attributes:
        new_states: those in states unlike the log's.
        new_actions: of the others, those whose action the logger never takes there.
    """

    new_states: float
    new_actions: float

    @classmethod
    def of(cls, fit: CrossFit, visits: Rollouts, rng: np.random.Generator) -> "Overlap":
        states, actions = visits.observations, visits.actions
        novel = fit.models[0].novelty(states, actions) > NOVEL
        elsewhere = novel & novel_states(fit, states, rng) if novel.any() else novel
        untried = (novel | fit.logger.never_takes(states, actions))[~elsewhere]
        # Some of the log's own rows look as new, and the held-out errors speak for those.
        rows = rng.integers(len(fit.log), size=len(visits))
        usual = np.mean(
            fit.models[0].novelty(*spaces.take((fit.log.observations, fit.log.actions), rows)) > NOVEL
        )
        return cls(float(max(elsewhere.mean() - usual, 0)), float(untried.mean()) if len(untried) else 0.0)

    def reach(self, n_steps: float, changes: FloatArray, returns: FloatArray) -> tuple[float, float]:
        """How far down and up that may move the mean return: bounds in the manner of Manski (1990).

        An untried action might change the value as much as any logged step did, and what rests on a new state
        might be worth as little or as much as any imagined return.

        Args:
            changes: each logged step's reward and next value, less the value of its state.
            returns: from each imagined step on, less the mean return.
        """
        step, whole = (np.array([-each.min(), each.max()]).clip(0) for each in (changes, returns))
        down, up = self.new_states * whole + np.minimum(n_steps * self.new_actions * step, whole + step)
        return float(down), float(up)


def novel_states(fit: CrossFit, observations: Batch, rng: np.random.Generator) -> BoolArray:
    """Which states are unlike the log's, even with the logger's own actions."""
    return np.asarray(fit.models[0].novelty(observations, fit.logger.act(observations, rng)) > NOVEL)
