"""What is asked of a policy."""

from dataclasses import dataclass, replace

import numpy as np

from gym_lstd.checks import FloatArray, as_count
from gym_lstd.errors import UnsupportedError
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Ending, Transitions

MAX_HORIZON = 1_000_000


@dataclass(frozen=True, eq=False)
class Estimand:
    """The mean sum of rewards, discounted by `gamma`, over at most `horizon` steps.

    Attributes:
        start_states: where the sum begins; None for where episodes do.
        as_played: a time limit ends the sum, whenever it comes. The source's limit is then the horizon.
    """

    gamma: float = 1.0
    horizon: int | None = None
    start_states: Batch | None = None
    as_played: bool = False

    @classmethod
    def of_return(cls, horizon: int | None) -> "Estimand":
        """The return of an episode, as it is played or over this many steps."""
        return cls(horizon=checked_horizon(horizon), as_played=horizon is None)

    def for_log(self, log: Transitions) -> "Estimand":
        """The same question under the time limit that a log shows."""
        limited = log.endings == Ending.TIME_LIMIT
        longest = int(log.steps[limited].max(initial=-1)) + 1
        estimand = self.under(max(log.time_limit or 0, longest, self.horizon or 0) or None)
        if estimand.as_played and estimand.horizon is None and not log.terminated.any():
            raise UnsupportedError(
                "No episode in the log ends, and it shows no time limit. Pass horizon=, the number of steps "
                "whose rewards are to be added up."
            )
        return estimand

    def under(self, time_limit: int | None) -> "Estimand":
        """The same question of a source with this time limit."""
        return replace(self, horizon=time_limit) if self.as_played else self

    def discounts(self, batch: Transitions) -> FloatArray:
        """The weight of what follows each row: 0 where the sum ends, as far as the row's step is known."""
        ends = batch.endings == Ending.TIME_LIMIT if self.as_played else np.zeros(len(batch), np.bool_)
        if self.horizon is not None:
            ends |= batch.steps + 1 == self.horizon
        return np.where(ends, 0.0, batch.discounts(self.gamma))

    def discounted_steps(self) -> float:
        """What a reward of 1 at every step adds up to."""
        steps = np.inf if self.horizon is None else self.horizon
        return float(steps if self.gamma == 1 else (1 - self.gamma**steps) / (1 - self.gamma))


def checked_horizon(horizon: int | None) -> int | None:
    return None if horizon is None else as_count(horizon, "horizon", maximum=MAX_HORIZON)
