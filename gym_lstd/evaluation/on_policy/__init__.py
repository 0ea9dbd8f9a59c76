"""A policy's worth from its own episodes, played or logged. Real returns come first."""

from gym_lstd.evaluation.on_policy.playing import Trial
from gym_lstd.evaluation.on_policy.tally import Tally

__all__ = ["Tally", "Trial"]
