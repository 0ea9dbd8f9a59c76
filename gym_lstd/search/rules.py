"""Selection rules: how urgent it is to try an action, given its statistics."""

import math
import numbers
from typing import Any, NamedTuple

from numba import njit

from gym_lstd.errors import InvalidInputError


class Rule(NamedTuple):
    """How a node chooses among its actions. Give floats as floats, or numba compiles the search again.

    Attributes:
        exploration: c in the bonus sqrt(c log N / n); 2 is UCB1 and 0 is greedy.
        tuned: Scale the bonus by a bound on the variance, as UCB1-tuned does with c = 1.
        value_range: The width of the interval that holds the returns; 0 uses the width seen at each node.
        rave: k in the weight sqrt(k / (3N + k)) of the all-moves-as-first value; 0 turns RAVE off.
        rave_per_action: N in that weight counts the visits of the action, not those of the node.
        global_rave: The number of visits for which an action's tree-wide RAVE value counts in each node's.
        widening: b, where a node with N visits considers floor((N + 1)^b) actions; 0 considers all.
        least_error: Weigh RAVE by `least_error_weight` instead, with k as its limit.
        guidance: c in the bonus c P sqrt(N + 1) / (n + 1) for an action of prior probability P (Rosin, 2011).
    """

    exploration: float = 2.0
    tuned: bool = False
    value_range: float = 0.0
    rave: float = 0.0
    rave_per_action: bool = False
    global_rave: float = 0.0
    widening: float = 0.0
    least_error: bool = False
    guidance: float = 0.0


def as_setting(value: object, name: str, below: float = math.inf) -> float:
    """A float from 0 up to, and not including, `below`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < below:
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise InvalidInputError(f"{name} is {value!r}. Pass a number that is at least 0 and {limit}.")
    return float(value)


def ucb_rule(tuned: bool, exploration: float | None) -> Rule:
    """UCB1 or UCB1-tuned, with its published constant unless another is given."""
    published = 1.0 if tuned else 2.0
    return Rule(published if exploration is None else as_setting(exploration, "exploration"), bool(tuned))


@njit(cache=True, error_model="numpy")
def confidence_bonus(rule: Rule, log_total: float, count: float, variance: float) -> float:
    """The optimism of UCB1 or UCB1-tuned (Auer, Cesa-Bianchi and Fischer, 2002) for rewards in [0, 1].

    With u = c log N / n it is sqrt(u), or when tuned sqrt(u min(1/4, variance + sqrt(2u))).
    """
    uncertainty = rule.exploration * log_total / count
    if rule.tuned:
        uncertainty *= min(0.25, variance + math.sqrt(2 * uncertainty))
    return math.sqrt(uncertainty)


@njit(cache=True, error_model="numpy")
def rave_weight(rule: Rule, visits: float) -> float:
    """The share of the RAVE value (Gelly and Silver, 2007): 1 at first, and 1/2 after k visits."""
    return math.sqrt(rule.rave / (3 * visits + rule.rave))


@njit(cache=True, error_model="numpy")
def least_error_weight(rule: Rule, count: float, rave_count: float) -> float:
    """The share of the RAVE value that gives the mixture the least squared error (Gelly and Silver, 2011).

    It is m / (m + n + m n / k): being biased, any number m of RAVE trials is worth at most k real ones.
    """
    return rave_count / (rave_count + count + rave_count * count / rule.rave)


@njit(cache=True, error_model="numpy")
def rave_value(rule: Rule, edge: Any, overall: Any) -> float:
    """An action's local RAVE value, drawn towards its tree-wide one; infinite if nothing is known."""
    borrowed = rule.global_rave if overall.rave_count > 0 else 0.0
    if borrowed == 0:
        return float(edge.rave_value) if edge.rave_count > 0 else math.inf
    total = edge.rave_count * edge.rave_value + borrowed * overall.rave_value
    return float(total / (edge.rave_count + borrowed))
