"""What a policy is worth: returns, values, intervals, diagnostics and an audit of its critic."""

from pkgutil import resolve_name

from gym_lstd.evaluation.audit import CriticAudit, audit_critic
from gym_lstd.evaluation.diagnostics import Diagnostics
from gym_lstd.evaluation.fronts import estimate_value, evaluate
from gym_lstd.evaluation.result import Evaluation
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.inference import Estimate

__all__ = [
    "CriticAudit",
    "Diagnostics",
    "Estimate",
    "Evaluation",
    "ValueFunction",
    "audit_critic",
    "estimate_value",
    "evaluate",
]


def __getattr__(name: str) -> object:
    """A ranking is a result too, though its package builds on this one."""
    if name in ("Ranking", "Ranked"):
        return resolve_name(f"gym_lstd.ranking:{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
