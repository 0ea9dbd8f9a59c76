"""A policy's worth from another's log."""

from gym_lstd.evaluation.methods.off_policy.study import Study

__all__ = ["Study"]
