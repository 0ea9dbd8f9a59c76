"""Testing models on whole episodes: can they reproduce those of the policy that made the log?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.methods.off_policy.history import share_from_history
from gym_lstd.evaluation.methods.off_policy.imagination import Imagined, imagine, reach
from gym_lstd.evaluation.methods.off_policy.importance import elapsed
from gym_lstd.models import Imitation, Model
from gym_lstd.transitions import Transitions

_FEWEST_EPISODES = 8
_LOST_SHARE = 0.03
_LITTLE_HIDDEN = 0.1
_CHANCE = 2.5  # standard errors
_SLACK = 0.05  # in standard deviations of a return; the imitation is not exact either


@dataclass(frozen=True, eq=False)
class Replay:
    """The logger's imagined episodes, beside the returns of its real ones from the same starts.

    Attributes:
        hidden: the share of a step that history explains and the models do not.
    """

    imagined: Imagined
    real: FloatArray
    hidden: float

    @classmethod
    def of(
        cls,
        log: Transitions,
        models: Sequence[Model],
        estimand: Estimand,
        n_steps: int,
        rng: np.random.Generator,
    ) -> "Replay | None":
        """Over as many steps as nearly all logged episodes are known for. None if they are too few."""
        if log.starts.sum() < _FEWEST_EPISODES:
            return None
        times, firsts = elapsed(log), np.flatnonzero(log.starts)
        lasts = log.positions()[1][firsts]
        known = np.where(log.terminated[lasts], np.inf, times[lasts] + log.durations[lasts])
        length = int(min(np.sort(known)[1 + int(_LOST_SHARE * len(known))], reach(estimand)))
        firsts = firsts[known >= length]
        cut = Estimand(estimand.gamma, length)
        real = np.bincount(log.pieces, estimand.gamma**times * (times < length) * log.rewards)
        starts = spaces.take(log.observations, firsts)
        imagined = imagine(models, Imitation(models[0]), starts, cut, n_steps, rng)
        returns = real[log.pieces[firsts[imagined.played]]].astype(np.float64)
        return cls(imagined, returns, share_from_history(log, models[0], rng))

    @property
    def _gaps(self) -> FloatArray:
        return np.asarray(self.imagined.means(self.imagined.returns).mean(axis=0) - self.real)

    @cached_property
    def error(self) -> float:
        """How far the imagined mean return is from the real one, or 0 if chance explains that."""
        gaps = self._gaps
        allowed = _CHANCE * gaps.std(ddof=1) / np.sqrt(len(gaps)) + _SLACK * self.real.std()
        return float(gaps.mean()) if abs(gaps.mean()) > allowed + 1e-3 * abs(self.real.mean()) else 0.0

    @property
    def doubt(self) -> float:
        """The variance that these failures add to any answer of the models; 0 if they passed."""
        return float(self.error**2 + (3 * max(self.hidden - _LITTLE_HIDDEN, 0) * self.real.std()) ** 2)

    @property
    def concerns(self) -> list[str]:
        signs, real = [], self.real.mean()
        if self.error:
            signs.append(
                f"the model gives the logging policy {real + self.error:.4g} where it got {real:.4g}"
            )
        if self.hidden > _LITTLE_HIDDEN:
            signs.append(f"the step before explains {self.hidden:.0%} of what a step does")
        concern = (
            f"The observation seems to hide part of the state: {', and '.join(signs)}. The interval is "
            "widened for that. Add what is missing to the observation, or log action probabilities."
        )
        return [concern] if signs else []
