"""A policy's worth from another's log."""

from gym_lstd.evaluation.off_policy.estimator import OffPolicyEstimator

__all__ = ["OffPolicyEstimator"]
