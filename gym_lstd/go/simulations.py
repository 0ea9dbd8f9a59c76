"""Go's side of a simulation: descend the library's tree, play out, update.

The tree's actions are points of the board, and outcomes run from -1 to 1. A node's key holds the number of
the move, so the graph has no cycles, and a later search can look the node up.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.go.playouts.odds import Playout, random_share
from gym_lstd.go.playouts.policy import is_candidate, play_out
from gym_lstd.go.shapes import MAX_ACTIVE, Survey, list_shapes
from gym_lstd.search.rules import Rule
from gym_lstd.search.simulation import descend, update
from gym_lstd.search.tree import Tree, expand, find_node, inherit, set_prior
from gym_lstd_envs.go.board import BLACK, N_POINTS, PASS, Board, Boards, area_margin, copy_board, play
from gym_lstd_envs.go.compiling import as_int, called, inner

ROOT = 0  # the first node of a tree
_MARGIN_SHARE = 0.15  # of an outcome; it is less noisy than the win, and keeps a decided game sensible
# A move starts at its position's value, plus the first, plus the second times its log-odds over the mean.
_OPTIMISM, _PRIOR_GAIN = 0.1, 0.24
_PRIOR_VISITS, _PRIOR_RAVE_VISITS = 5.0, 12.0
_SETTLED_PENALTY = 1.8  # off the log-odds of a point that all simulations so far have given to one side
_PASS_PRIOR = -0.5
_CHECK_EVERY = 32
_EDGES_PER_DOUBLING = 2_000_000  # a large tree waits longer to expand a leaf, which bounds its memory
RUNS, WINS, OWNERS = range(3)


class Task(NamedTuple):
    """One search: the position, how to go about it, and what it counts besides the tree."""

    root: Boards
    n_moves: int  # played before the root
    allowed: BoolArray  # by point: the legal moves at the root, where superko counts
    komi: float
    weights: NDArray[np.float32]  # of the shape features; empty for an even prior
    stop_early: bool
    tally: IntArray  # by point: the RUNS that began there, the WINS among them, and the sum of its OWNERS


@inner
def _key(board: Board, n_moves: int) -> int:
    rest = (((n_moves * N_POINTS + board.ko) * N_POINTS + board.last) * 4 + board.passes) * 4 + board.to_play
    return int(board.key ^ rest * 0x2545F4914F6CDD1D)


@inner
def _move_values(board: Board, points: IntArray, playout: Playout, survey: Survey, task: Task) -> FloatArray:
    """The prior's log-odds of each move, less something where the search has seen its point settled."""
    values = np.zeros(len(points))
    if len(task.weights) == 0:
        return values
    list_shapes(board, points, playout, survey)
    n_runs = task.tally[RUNS].sum()
    for position in range(len(points)):
        value = -_SETTLED_PENALTY * (task.tally[OWNERS, points[position]] / (n_runs + 10)) ** 2
        for index in range(MAX_ACTIVE):
            value += task.weights[survey.active[position, index]]
        values[position] = value
    return values


@called
def _expand(
    tree: Tree, rule: Rule, node: int, board: Board, playout: Playout, survey: Survey, task: Task
) -> None:
    """Give a node its moves in random order, and start each at its prior value."""
    points, count = np.empty(board.n_empty + 1, dtype=np.int64), 0
    for place in range(board.n_empty):
        point = as_int(board.empties[place])
        if (node != ROOT or task.allowed[point]) and is_candidate(board, point):
            swap = int(random_share(playout) * (count + 1))
            points[count] = points[swap]
            points[swap] = point
            count += 1
    # Passing is worth a look only where it ends the game, or where every move may do harm, as in seki.
    points[count] = PASS
    may_pass = board.passes > 0 or count <= board.size
    expand(tree, node, points[: count + may_pass])
    if rule.rave == 0 and len(task.weights) == 0:
        return
    depth = tree.used[0].steps
    level = -tree.edges[tree.path[depth - 1].edge].value if depth else 0.0
    values = _move_values(board, points[:count], playout, survey, task)
    best, total, mean = -np.inf, 0.0, 0.0
    for value in values:
        best = max(best, value)
    for value in values:
        odds = np.exp(value - best)
        total += odds
        mean += odds * value
    for position, value in enumerate(values):
        start = level + _OPTIMISM + _PRIOR_GAIN * (value - mean / total)
        set_prior(
            tree, node, position, start, _PRIOR_VISITS, _PRIOR_RAVE_VISITS, np.exp(value - best) / total
        )
    if may_pass:
        set_prior(tree, node, count, level + _PASS_PRIOR, 1.0, 1.0, 1 / (count + 1))


@inner
def _is_allowed(tree: Tree, task: Task) -> bool:
    """Whether the root's moves, which another line of play may have listed, are all legal now."""
    root, allowed = tree.nodes[ROOT], True
    for index in range(root.first_edge, root.first_edge + root.n_edges):
        allowed &= task.allowed[tree.edges[index].action]
    return allowed


@inner
def _is_decided(tree: Tree, n_left: int) -> bool:
    """Whether no other move can still become the most visited."""
    root = tree.nodes[ROOT]
    most = second = 0
    for index in range(root.first_edge, root.first_edge + root.n_edges):
        visits = tree.edges[index].visits
        most, second = max(most, visits), max(second, min(most, visits))
    return bool(most - second > n_left)


@njit(cache=True, error_model="numpy")
def simulate(
    tree: Tree,
    earlier: Tree,
    rule: Rule,
    task: Task,
    playout: Playout,
    survey: Survey,
    n_simulations: int,
    n_left: int,
) -> bool:
    """Run this many of the `n_left` simulations of a search. False if it is decided, and has stopped."""
    boards, owner = np.empty_like(task.root), np.empty(N_POINTS, dtype=np.int8)
    board, side = boards[0], 1 if task.root[0].to_play == BLACK else -1
    for left in range(n_left, n_left - n_simulations, -1):
        if task.stop_early and left % _CHECK_EVERY == 0 and tree.used[0].nodes and _is_decided(tree, left):
            return False
        copy_board(boards[0], task.root[0])
        board.passes = min(board.passes, 1)
        expand_after = 1 << tree.used[0].edges // _EDGES_PER_DOUBLING
        for depth in range(len(tree.path)):
            node = find_node(tree, _key(board, task.n_moves + depth), board.to_play - BLACK)
            if tree.nodes[node].n_edges == 0 and not (
                inherit(tree, node, earlier) and (node != ROOT or _is_allowed(tree, task))
            ):
                _expand(tree, rule, node, board, playout, survey, task)
            play(board, descend(tree, rule, node))
            if board.passes == 2 or tree.edges[tree.path[depth].edge].visits < expand_after:
                break
        playout.n_moves = 0
        if board.passes < 2:
            play_out(board, playout)
        margin = area_margin(board, owner) - task.komi
        first_move = tree.edges[tree.path[0].edge].action
        task.tally[RUNS, first_move] += 1
        task.tally[WINS, first_move] += side * margin >= 0
        for point in range(N_POINTS):
            task.tally[OWNERS, point] += owner[point]
        value = (1 - _MARGIN_SHARE) * np.sign(margin) + _MARGIN_SHARE * np.tanh(5 * margin / board.size**2)
        update(tree, rule, value, playout.moves[: playout.n_moves], playout.movers[: playout.n_moves])
    return True
