"""What an evaluation's `explain` and `worst`, and a value's `dependence`, return."""

from gym_lstd.explanations import BadEpisode, Condition, Dependence, Explanation, Rate, Rule

__all__ = ["BadEpisode", "Condition", "Dependence", "Explanation", "Rate", "Rule"]
