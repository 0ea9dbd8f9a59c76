"""Feature selection as a one-player game (Gaudel and Sebag, 2010), played on the shared tree search.

A state is a set of features. Action f < p adds feature f, and action p + d stops at d features: stopping has
a number for each size so that its RAVE value is the mean reward of subsets of that size.

Two kinds of iteration are our additions. A scout leaves the tree early, so that each feature is also tried
in poor company, where a redundant one shows its worth. A follow-up tries a variant of a subset whose reward
was a surprise, because one lucky meeting of interacting features is otherwise lost in the averages.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.search.rules import Rule
from gym_lstd.search.simulation import descend, impose, update
from gym_lstd.search.subset_reward import subset_reward
from gym_lstd.search.subset_sample import Sample
from gym_lstd.search.tree import ZERO, Tree, edges_of, expand, find_node, reserve

MAX_CANDIDATES = 512  # below the root, a node offers only the features with the best RAVE values
_VISITS_TO_EXPAND = 8
_EDGES_PER_EXTRA_VISIT = 25_000  # leaves wait longer as the tree grows, so memory grows as sqrt(iterations)
_SCOUT_SHARE = 0.5
_SCOUT_DEPTHS = 4
_SURPRISE = 1.25  # standard deviations above the usual reward
_MAX_CREDIT = 6.0
_MAX_FOLLOW_UPS = 200

_LEAD = np.dtype([(name, "f8") for name in ("seen", "mean", "variance", "credit", "follow_ups")])


class SubsetGame(NamedTuple):
    """The settings of a search and what it carries from one iteration to the next."""

    keys: IntArray  # a subset's key is the XOR of its features' keys
    q: float
    lead: NDArray[Any]  # one record: the usual reward, and the standing of the subset being followed up
    lead_features: BoolArray


def new_game(n_features: int, q: float, rng: np.random.Generator) -> SubsetGame:
    return SubsetGame(
        rng.integers(2**63, size=n_features), q, np.zeros(1, _LEAD), np.zeros(n_features, np.bool_)
    )


def most_visited_path(tree: Tree, game: SubsetGame) -> IntArray:
    """The features met by taking the most visited action from the empty set until it is to stop."""
    tree = reserve(tree, 1, 0)
    path, key = [], 0
    while len(edges := edges_of(tree, find_node(tree, key, 0))) and edges["action"][0] < len(game.keys):
        path.append(edges["action"][0])
        key ^= int(game.keys[path[-1]])
    return np.array(path, dtype=np.int64)


@njit(cache=True, error_model="numpy")
def play(
    tree: Tree,
    rule: Rule,
    game: SubsetGame,
    sample: Sample,
    rng: np.random.Generator,
    subsets: NDArray[np.int32],
    rewards: FloatArray,
) -> None:
    """Run an iteration for each row of `subsets`; write its features there and its reward in `rewards`."""
    n_features, max_size = len(game.keys), subsets.shape[1]
    moves, movers = np.empty(max_size + 1, np.int64), np.zeros(max_size + 1, np.int64)
    held = np.zeros(n_features, np.bool_)
    for iteration in range(len(rewards)):
        following = game.lead[0].credit > 0
        if following:
            size = _vary_lead(tree, game, held, moves, rng)
            moves[size] = n_features + size
            _walk(tree, rule, game, held, moves, size + 1, following, rng)
        else:
            depth = int(rng.random() * _SCOUT_DEPTHS) if rng.random() < _SCOUT_SHARE else max_size
            size = _walk(tree, rule, game, held, moves, depth, following, rng)
            if size == tree.used[0].steps:  # no step was a stop, so the random phase follows
                while size < max_size and rng.random() < game.q**size:
                    moves[size] = _random_absent_feature(held, rng)
                    held[moves[size]] = True
                    size += 1
            moves[size] = n_features + size
        rewards[iteration] = reward = subset_reward(sample, moves[:size], rng)
        update(tree, rule, reward, moves[tree.used[0].steps : size + 1], movers)
        _weigh_lead(game, moves[:size], reward)
        for at in range(size):
            subsets[iteration, at] = moves[at]
            held[moves[at]] = False


@njit(cache=True, error_model="numpy")
def _walk(
    tree: Tree,
    rule: Rule,
    game: SubsetGame,
    held: BoolArray,
    moves: IntArray,
    depth: int,
    imposed: bool,
    rng: np.random.Generator,
) -> int:
    """The bandit phase: up to `depth` steps, chosen or read from `moves`. Returns the features added."""
    key = ZERO
    for size in range(depth):
        node = find_node(tree, key, ZERO)
        if tree.nodes[node].n_edges == 0:
            wait = _VISITS_TO_EXPAND + tree.used[0].edges // _EDGES_PER_EXTRA_VISIT
            if size and tree.edges[tree.path[size - 1].edge].visits < wait:
                return size
            expand(tree, node, _candidates(tree, held, size, rng))
            tree.nodes[node].n_open = min(size, 1)  # widening never shuts out stopping
            depth = size + 1  # one expansion an iteration
        if not imposed:
            moves[size] = descend(tree, rule, node)
        elif not impose(tree, node, moves[size]):
            return size
        if moves[size] >= len(held):
            return size
        held[moves[size]] = True
        key ^= game.keys[moves[size]]
        if depth == size + 1:
            break
    return depth


@njit(cache=True, error_model="numpy")
def _candidates(tree: Tree, held: BoolArray, size: int, rng: np.random.Generator) -> IntArray:
    """A new node's actions: stopping, unless nothing is held, and then features from a random one on."""
    n_features, overall = len(held), tree.actions[0]
    room = min(n_features - size, MAX_CANDIDATES) if size else n_features
    low, high = -1.0, 1.0
    for _ in range(30 if room < n_features - size else 0):  # bisection compiles far faster than a sort
        middle, n_above = (low + high) / 2, 0
        for feature in range(n_features):
            n_above += overall[feature].rave_value > middle and not held[feature]
        low, high = (middle, high) if n_above > room else (low, middle)
    actions = np.empty(room + 1, np.int64)
    actions[0], count = n_features + size, 1
    first = int(rng.random() * n_features)
    for floor, ceiling in ((high, math.inf), (low, high)):
        for offset in range(n_features):
            feature = (first + offset) % n_features
            if count <= room and not held[feature] and floor < overall[feature].rave_value <= ceiling:
                actions[count] = feature
                count += 1
    return actions[0 if size else 1 : count]


@njit(cache=True)
def _random_absent_feature(held: BoolArray, rng: np.random.Generator) -> int:
    while True:
        feature = int(rng.random() * len(held))
        if not held[feature]:
            return feature


@njit(cache=True, error_model="numpy")
def _vary_lead(
    tree: Tree, game: SubsetGame, held: BoolArray, moves: IntArray, rng: np.random.Generator
) -> int:
    """Write the lead to `moves`, best RAVE value first, perhaps with a feature dropped and one added."""
    overall, size = tree.actions[0], 0
    for feature in range(len(held)):
        if game.lead_features[feature]:
            at = size
            while at and overall[moves[at - 1]].rave_value < overall[feature].rave_value:
                moves[at] = moves[at - 1]
                at -= 1
            moves[at] = feature
            size += 1
    can_add = size < len(moves) - 1
    if size > 1 and rng.random() < 0.5:
        size -= 1
        for at in range(int(rng.random() * (size + 1)), size):
            moves[at] = moves[at + 1]
    if can_add and rng.random() < 0.5:
        moves[size] = _random_absent_feature(game.lead_features, rng)
        size += 1
    return size


@njit(cache=True, error_model="numpy")
def _weigh_lead(game: SubsetGame, subset: IntArray, reward: float) -> None:
    """A sequential test: a subset is followed up for as long as its variants keep surprising."""
    lead = game.lead[0]
    if lead.credit > 0:
        lead.follow_ups += 1
    else:
        lead.seen += 1
        rate = max(1 / lead.seen, 0.005)
        lead.mean += rate * (reward - lead.mean)
        lead.variance += rate * ((reward - lead.mean) ** 2 - lead.variance)
        lead.credit = lead.follow_ups = 0
    excess = (reward - lead.mean) / math.sqrt(lead.variance + 1e-12) - _SURPRISE
    spent = lead.follow_ups >= min(_MAX_FOLLOW_UPS, lead.seen)
    lead.credit = 0 if spent else min(lead.credit + excess, _MAX_CREDIT)
    if excess > 0:
        game.lead_features[:] = False
        for feature in subset:
            game.lead_features[feature] = True
