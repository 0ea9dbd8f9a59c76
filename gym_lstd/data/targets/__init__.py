"""Targets in the terms of a log's table: a rule over its columns, a classifier, or columns of actions."""

from gym_lstd.checks import is_a
from gym_lstd.data.sources import Source
from gym_lstd.data.targets.classifiers import ClassifierPolicy
from gym_lstd.data.targets.columns import from_columns, may_name_columns
from gym_lstd.data.targets.rules import from_rule
from gym_lstd.policies import Policy, PolicyLike
from gym_lstd.transitions import Transitions

__all__ = ["as_target", "may_name_columns"]


def as_target(policy: PolicyLike, source: Source) -> PolicyLike:
    """The policy that is meant, if it is given in the terms of this log. Any other comes back as it is."""
    if not isinstance(source, Transitions) or isinstance(policy, Policy):
        return policy
    if may_name_columns(policy):
        return from_columns(policy, source) or policy
    if source.names is None and source.action_labels is None:
        return policy
    if is_a(policy, "sklearn", "BaseEstimator"):
        return ClassifierPolicy(policy, source)
    if callable(policy) and not hasattr(policy, "predict"):
        return from_rule(policy, source)
    return policy
