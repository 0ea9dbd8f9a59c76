"""The verdict on an estimate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gym_lstd.inference import Estimate


@dataclass(frozen=True)
class Trust:
    """How far an estimate can be relied on, which says nothing of how good the policy is."""

    verdict: str
    concerns: Sequence[str]

    @classmethod
    def of(cls, estimate: Estimate | None, concerns: Sequence[str]) -> "Trust":
        if estimate is None:
            startless = (
                "The data does not show where episodes start. Keep its rows in episode order, or pass "
                "start_states= to estimate_value."
            )
            return cls("no start value", [startless, *concerns])
        if not is_supported(estimate):
            thin = "The data is too thin to measure the error. Collect more."
            return cls("do not trust", list(concerns) or [thin])
        return cls("use with caution" if concerns else "no warning signs", list(concerns))


def is_supported(estimate: Estimate) -> bool:
    return math.isfinite(estimate.standard_error)
