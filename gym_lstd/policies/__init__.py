"""The one interface through which the library asks a policy for actions, and users' policies behind it."""

from gym_lstd.policies.base import Actor, Policy, PolicyLike
from gym_lstd.policies.callables import FunctionPolicy
from gym_lstd.policies.memory import require_memoryless
from gym_lstd.policies.predictors import PredictPolicy
from gym_lstd.policies.randomness import own_stream, sample_actions, seeded_global_random
from gym_lstd.policies.uniform import RandomPolicy

__all__ = [
    "Actor",
    "FunctionPolicy",
    "Policy",
    "PolicyLike",
    "PredictPolicy",
    "RandomPolicy",
    "own_stream",
    "require_memoryless",
    "sample_actions",
    "seeded_global_random",
]
