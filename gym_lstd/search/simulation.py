"""One simulation of UCT (Kocsis and Szepesvari, 2006), as steps that any game calls from its own loop.

    node = find_node(tree, key of the state, player)
    while the node has edges and the game goes on:      # descend
        play descend(tree, rule, node)
        node = find_node(tree, key of the new state, player)
    expand(tree, node, legal actions)
    value, moves = finish the game quickly              # play out
    update(tree, rule, value, moves, movers)            # update

The game calls the search, and not the reverse, because numba cannot cache a function that takes another as
an argument. The same steps thus serve games written in Python and compiled ones. Rewards are those of
player 0; player 1 gets their negative.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gym_lstd.search.rules import Rule, confidence_bonus, least_error_weight, rave_value, rave_weight
from gym_lstd.search.tree import NOBODY, Tree

NO_MOVES = np.empty(0, np.int64)


@njit(cache=True, error_model="numpy")
def descend(tree: Tree, rule: Rule, index: int) -> int:
    """Choose the most urgent action of an expanded node, and add the step to the path."""
    node = tree.nodes[index]
    if rule.widening == 0:
        node.n_open = node.n_edges
    elif node.n_open < node.n_edges and node.n_open + 1 <= (node.visits + 1.0) ** rule.widening:
        _open_edge(tree, node, _most_promising_closed_edge(tree, rule, node))
    edge = _most_urgent_edge(tree, rule, node)
    _add_step(tree, index, edge)
    return int(tree.edges[edge].action)


@njit(cache=True)
def impose(tree: Tree, index: int, action: int) -> bool:
    """Add a step of the caller's choice to the path; False, and no step, if the node lacks that action."""
    node = tree.nodes[index]
    for edge in range(node.first_edge, node.first_edge + node.n_edges):
        if tree.edges[edge].action == action:
            closed = edge >= node.first_edge + node.n_open
            _add_step(tree, index, _open_edge(tree, node, edge) if closed else edge)
            return True
    return False


@njit(cache=True)
def _add_step(tree: Tree, index: int, edge: int) -> None:
    used = tree.used[0]
    if used.steps == len(tree.path):
        raise IndexError("The path is longer than the tree's max_depth.")
    step = tree.path[used.steps]
    step.node, step.edge, step.reward, step.discount = index, edge, 0.0, 1.0
    used.steps += 1


@njit(cache=True, error_model="numpy")
def _most_urgent_edge(tree: Tree, rule: Rule, node: Any) -> int:
    width = rule.value_range or (node.high - node.low if node.high > node.low else 1.0)
    log_total = math.log(max(node.visits, 1))
    node_weight = rave_weight(rule, float(node.visits))
    guidance = width * rule.guidance * math.sqrt(node.visits + 1)
    best, highest = node.first_edge, -math.inf
    for index in range(node.first_edge, node.first_edge + node.n_open):
        edge = tree.edges[index]
        count = float(edge.visits + edge.prior_count)
        urgency = edge.value if count > 0 else math.inf
        if rule.rave > 0:
            shared = rave_value(rule, edge, tree.actions[node.player, edge.action])
            if count == 0:
                urgency = shared
            elif shared < math.inf:
                if rule.least_error:
                    weight = least_error_weight(rule, count, float(edge.rave_count))
                else:
                    weight = rave_weight(rule, float(edge.visits)) if rule.rave_per_action else node_weight
                urgency += weight * (shared - urgency)
        if urgency == math.inf:
            return index
        if rule.exploration > 0:
            variance = (
                max(edge.square - edge.value * edge.value, 0.0) / (width * width) if rule.tuned else 0.0
            )
            urgency += width * confidence_bonus(rule, log_total, max(count, 1.0), variance)
        if guidance > 0:
            urgency += guidance * edge.favour / (1 + edge.visits)
        if urgency > highest:
            best, highest = index, urgency
    return int(best)


@njit(cache=True, error_model="numpy")
def _most_promising_closed_edge(tree: Tree, rule: Rule, node: Any) -> int:
    """Progressive widening admits actions by their RAVE or prior value, and else in their order."""
    first_closed = node.first_edge + node.n_open
    best, highest = first_closed, -math.inf
    for index in range(first_closed, node.first_edge + node.n_edges):
        edge = tree.edges[index]
        promise = rave_value(rule, edge, tree.actions[node.player, edge.action])
        if highest < promise < math.inf:
            best, highest = index, promise
    return int(best)


@njit(cache=True)
def _open_edge(tree: Tree, node: Any, edge: int) -> int:
    """Move a closed edge, which has no visits, to the end of the open ones, and return its new place."""
    place = node.first_edge + node.n_open
    a, b = tree.edges[place], tree.edges[edge]
    a.action, b.action = b.action, a.action
    a.prior_count, b.prior_count = b.prior_count, a.prior_count
    a.rave_count, b.rave_count = b.rave_count, a.rave_count
    a.value, b.value = b.value, a.value
    a.square, b.square = b.square, a.square
    a.rave_value, b.rave_value = b.rave_value, a.rave_value
    a.favour, b.favour = b.favour, a.favour
    node.n_open += 1
    return int(place)


@njit(cache=True)
def credit(tree: Tree, reward: float, discount: float) -> None:
    """Record the reward of the last step and the discount on what follows it; otherwise they are 0 and 1."""
    step = tree.path[tree.used[0].steps - 1]
    step.reward, step.discount = reward, discount


@njit(cache=True, error_model="numpy")
def update(tree: Tree, rule: Rule, value: float, moves: NDArray[Any], movers: NDArray[Any]) -> None:
    """Back `value`, the return after the last step, up the travelled path alone, and clear the path.

    `moves` are the actions of the playout and `movers` who made each. RAVE credits an action at a node if,
    from there on, the node's player was the first to take it.
    """
    marks, used = tree.actions[0], tree.used[0]
    with_rave = rule.rave > 0 or rule.global_rave > 0
    if with_rave:
        for turn in range(len(moves) - 1, -1, -1):
            marks[moves[turn]].first_mover = movers[turn]
    for depth in range(used.steps - 1, -1, -1):
        step = tree.path[depth]
        node, edge = tree.nodes[step.node], tree.edges[step.edge]
        value = step.reward + step.discount * value
        own = -value if node.player else value
        node.visits += 1
        node.low, node.high = min(node.low, own), max(node.high, own)
        edge.visits += 1
        share = 1.0 / (edge.visits + edge.prior_count)
        edge.value += share * (own - edge.value)
        edge.square += share * (own * own - edge.square)
        if with_rave:
            marks[edge.action].first_mover = node.player
            for index in range(node.first_edge, node.first_edge + node.n_edges):
                sibling = tree.edges[index]
                if marks[sibling.action].first_mover == node.player:
                    _add_rave_trial(sibling, own)
    if with_rave:
        for turn in range(used.steps + len(moves)):
            action = (
                tree.edges[tree.path[turn].edge].action if turn < used.steps else moves[turn - used.steps]
            )
            mover = marks[action].first_mover
            if mover != NOBODY and rule.global_rave > 0:
                _add_rave_trial(tree.actions[mover, action], -value if mover else value)
            marks[action].first_mover = NOBODY
    used.steps = 0


@njit(cache=True, error_model="numpy")
def _add_rave_trial(record: Any, value: float) -> None:
    record.rave_count += 1
    record.rave_value += (value - record.rave_value) / record.rave_count
