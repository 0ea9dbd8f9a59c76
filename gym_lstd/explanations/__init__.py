"""Where a policy fails, what its value depends on, and its worst episodes."""

from gym_lstd.explanations.conditions import Condition
from gym_lstd.explanations.effects import Dependence, dependence
from gym_lstd.explanations.events import Event
from gym_lstd.explanations.failures import Explanation, explain
from gym_lstd.explanations.rules import Rate, Rule
from gym_lstd.explanations.worst import BadEpisode, worst_episodes

__all__ = [
    "BadEpisode",
    "Condition",
    "Dependence",
    "Event",
    "Explanation",
    "Rate",
    "Rule",
    "dependence",
    "explain",
    "worst_episodes",
]
