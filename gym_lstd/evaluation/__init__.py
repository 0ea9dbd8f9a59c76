"""What a policy is worth: returns, values, intervals, diagnostics and an audit of its critic."""

from gym_lstd.evaluation.audit import CriticAudit, audit_critic
from gym_lstd.evaluation.diagnostics import Diagnostics
from gym_lstd.evaluation.fronts import estimate_value, evaluate
from gym_lstd.evaluation.intervals import Estimate
from gym_lstd.evaluation.ranking import Ranked, Ranking, compare, rank
from gym_lstd.evaluation.result import Evaluation
from gym_lstd.evaluation.value_function import ValueFunction

__all__ = [
    "CriticAudit",
    "Diagnostics",
    "Estimate",
    "Evaluation",
    "Ranked",
    "Ranking",
    "ValueFunction",
    "audit_critic",
    "compare",
    "estimate_value",
    "evaluate",
    "rank",
]
