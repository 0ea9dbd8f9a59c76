"""Which of several policies is best, and which cannot be told from it."""

from gym_lstd.ranking.fronts import compare, rank
from gym_lstd.ranking.result import Ranked, Ranking

__all__ = ["Ranked", "Ranking", "compare", "rank"]
