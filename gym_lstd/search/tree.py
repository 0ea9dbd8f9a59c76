"""The statistics of a search, in flat arrays that compiled code and Python both read.

A node is a state, found by a 64-bit key, so that all paths to a state share it. Its edges are its actions,
and lie side by side. The values on an edge are those of the player who moves there.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray


def _record(**fields: str) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


_NODE = _record(
    key="i8", first_edge="i8", visits="i8", low="f8", high="f8", n_edges="i4", n_open="i4", player="i4"
)
# `value` and `square` are means of the return and of its square over `visits + prior_count` trials.
# `favour` is the prior probability that the action is the best.
_EDGE = _record(
    action="i4",
    visits="i4",
    prior_count="f4",
    rave_count="f4",
    value="f8",
    square="f8",
    rave_value="f8",
    favour="f4",
)
_STEP = _record(node="i8", edge="i8", reward="f8", discount="f8")
_ACTION = _record(rave_count="f8", rave_value="f8", first_mover="i8")
_USED = _record(nodes="i8", edges="i8", steps="i8")

MAX_ACTIONS = 100_000
NOBODY = -1
ZERO: Any = np.int64(0)  # a literal 0 as an argument would make numba compile the callee once more
_VACANT = -1


class Tree(NamedTuple):
    """A search graph, and the path of the simulation under way."""

    nodes: NDArray[Any]
    edges: NDArray[Any]
    slots: NDArray[np.int32]  # an open-addressed table from key to node
    path: NDArray[Any]
    actions: NDArray[Any]  # tree-wide RAVE, by player and action
    used: NDArray[Any]  # one record: how much of nodes, edges and path is filled


def new_tree(n_actions: int, max_depth: int) -> Tree:
    """An empty tree for actions 0 to n_actions - 1 and paths of max_depth steps. Call `reserve` next."""
    actions = np.zeros((2, n_actions), _ACTION)
    actions["first_mover"] = NOBODY
    slots = np.full(1, _VACANT, np.int32)
    return Tree(
        np.empty(0, _NODE), np.empty(0, _EDGE), slots, np.empty(max_depth, _STEP), actions, np.zeros(1, _USED)
    )


def reserve(tree: Tree, n_nodes: int, n_edges: int) -> Tree:
    """The same tree with room for this many more nodes and edges. Use it in place of the old one."""
    used_nodes, used_edges, _ = tree.used.item()
    if used_edges + n_edges > len(tree.edges):
        tree = tree._replace(edges=grown_array(tree.edges, used_edges, n_edges))
    if used_nodes + n_nodes > len(tree.nodes):
        nodes = grown_array(tree.nodes, used_nodes, n_nodes)
        tree = tree._replace(nodes=nodes, slots=np.full(2 << len(nodes).bit_length(), _VACANT, np.int32))
        _fill_slots(tree)
    return tree


def grown_array(array: NDArray[Any], n_used: int, n_more: int) -> NDArray[Any]:
    """The first `n_used` records, followed by as many blank ones and `n_more`."""
    grown = np.zeros(2 * n_used + n_more, array.dtype)
    # NumPy copies records field by field, and bytes at once.
    grown[:n_used].view(np.uint8)[:] = array[:n_used].view(np.uint8)
    return grown


@njit(cache=True)
def _slot_of(tree: Tree, key: int) -> int:
    mask = len(tree.slots) - 1
    slot = ((key ^ (key >> 32)) * 0x2545F4914F6CDD1D >> 32) & mask
    while tree.slots[slot] != _VACANT and tree.nodes[tree.slots[slot]].key != key:
        slot = (slot + 1) & mask
    return slot


@njit(cache=True)
def _fill_slots(tree: Tree) -> None:
    for index in range(tree.used[0].nodes):
        tree.slots[_slot_of(tree, tree.nodes[index].key)] = index


@njit(cache=True)
def find_node(tree: Tree, key: int, player: int) -> int:
    """The node of the state with this int64 key, where player 0 or 1 moves. A new one has no edges."""
    slot = _slot_of(tree, key)
    if tree.slots[slot] == _VACANT:
        used = tree.used[0]
        if used.nodes == len(tree.nodes):
            raise IndexError("The tree has no room for a node. Call reserve first.")
        node = tree.nodes[used.nodes]
        node.key, node.player = key, player
        node.first_edge = node.n_edges = node.n_open = node.visits = 0
        node.low, node.high = np.inf, -np.inf
        tree.slots[slot] = used.nodes
        used.nodes += 1
    return int(tree.slots[slot])


@njit(cache=True)
def _claim_edges(tree: Tree, count: int) -> int:
    used = tree.used[0]
    if used.edges + count > len(tree.edges):
        raise IndexError("The tree has no room for these edges. Call reserve first.")
    used.edges += count
    return int(used.edges - count)


@njit(cache=True)
def expand(tree: Tree, index: int, actions: NDArray[Any]) -> None:
    """Give a node its actions. Ties go to the earlier, so shuffle them or put the likeliest first."""
    node = tree.nodes[index]
    node.first_edge, node.n_edges = _claim_edges(tree, len(actions)), len(actions)
    for position in range(len(actions)):
        edge = tree.edges[node.first_edge + position]
        edge.action = actions[position]
        edge.visits = 0
        edge.prior_count = edge.rave_count = edge.value = edge.square = edge.rave_value = edge.favour = 0.0


@njit(cache=True)
def set_prior(
    tree: Tree, index: int, position: int, value: float, count: float, rave_count: float, favour: float = 0.0
) -> None:
    """Start an action of a node just expanded as if so many trials and RAVE trials had given `value`."""
    edge = tree.edges[tree.nodes[index].first_edge + position]
    edge.prior_count, edge.rave_count, edge.favour = count, rave_count, favour
    edge.value = edge.rave_value = value
    edge.square = value * value


@njit(cache=True)
def inherit(tree: Tree, index: int, earlier: Tree) -> bool:
    """Give a new node the edges and statistics that its state has in an earlier tree, if it is there."""
    node = tree.nodes[index]
    found = earlier.slots[_slot_of(earlier, node.key)]
    if found == _VACANT:
        return False
    old = earlier.nodes[found]
    first = _claim_edges(tree, old.n_edges)
    for position in range(old.n_edges):
        tree.edges[first + position] = earlier.edges[old.first_edge + position]
    tree.nodes[index] = old
    node.first_edge = first
    return True


def edges_of(tree: Tree, index: int) -> NDArray[Any]:
    """A node's edges, by falling visits and then value, as records with `action`, `visits` and `value`."""
    node = tree.nodes[index]
    edges: NDArray[Any] = tree.edges[node["first_edge"] : node["first_edge"] + node["n_edges"]]
    return edges[np.lexsort((-edges["value"], -edges["visits"]))]
