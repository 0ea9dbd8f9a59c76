"""What `lspi` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gym_lstd.control.iteration import Iteration, Status
from gym_lstd.control.policy import LSPIPolicy
from gym_lstd.display import Card, Displayed
from gym_lstd.inference import Estimate

NO_GOAL = (
    "The log never shows a goal: no step earned more than the usual one, so the policy has nothing to aim "
    "for. Log episodes that succeed, or explore with growing_lspi."
)
_UNMEASURED = (
    "No gain over the logger can be shown, because the log cannot tell what this policy is worth. "
    "Run it with evaluate before you rely on it."
)
_UNSHOWN = "No gain over the logger can be shown. Run the policy with evaluate before you rely on it."
_WORSE = "The policy looks worse than the logger. Keep the logger, or log more varied actions."


@dataclass(frozen=True)
class Trial:
    """A coding and a lambda that were tried, with the highest simulated return among their iterates."""

    coding: str
    lam: float
    score: float


@dataclass(frozen=True, eq=False, repr=False)
class LSPIResult(Displayed):
    """What `lspi` found.

    Attributes:
        policy: that of `history[best]`.
        status: "converged" if the policy stopped changing, "cycled" if it came back to an earlier one,
            and "limit" if `max_iterations` ended the run.
        history: every iteration of the run that won.
        coding: how actions entered the features: "imagined", "table", "shared" or "lookahead".
        lam: the run's lambda.
        trials: the runs that it beat and itself, if lambda was searched for.
        horizon: the steps of an episode that `gain` adds up; None if it is a gain in discounted value.
        goal_seen: false if the log shows nothing better than its usual step.
    """

    policy: LSPIPolicy
    status: Status
    history: tuple[Iteration, ...]
    best: int
    coding: str
    lam: float
    trials: tuple[Trial, ...]
    horizon: int | None
    goal_seen: bool
    _find_gain: Callable[[], Estimate]

    @cached_property
    def gain(self) -> Estimate:
        """How much more the policy earns than the logger. It is computed on first use."""
        return self._find_gain()

    @property
    def concerns(self) -> list[str]:
        """Reasons not to put the policy in the logger's place, as sentences."""
        low, high = self.gain.interval()
        doubt = _UNMEASURED if np.isinf(self.gain.standard_error) else _WORSE if high < 0 else _UNSHOWN
        return [NO_GOAL] * (not self.goal_seen) + [doubt] * (not low > 0)

    @property
    def gain_in_words(self) -> str:
        measure = f"return over {self.horizon:,} steps" if self.horizon else "discounted value"
        return "unknown" if np.isinf(self.gain.standard_error) else f"{self.gain}, in {measure}"

    def card(self) -> Card:
        kept = f"{self.status}; kept iteration {self.best + 1} of {len(self.history)}"
        if self.coding == "imagined" and self.best == 0:
            kept += ", which takes the logger's likeliest action"
        rows = [("gain over the logger", self.gain_in_words), ("status", kept), ("policy", repr(self.policy))]
        return Card("A policy learned by LSPI", rows, notes=self.concerns)

    def __getstate__(self) -> dict[str, object]:
        """The models behind the gain do not pickle, so a copy holds the gain itself."""
        return vars(self) | {"gain": self.gain, "_find_gain": None}
