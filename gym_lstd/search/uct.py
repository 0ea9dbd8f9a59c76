"""UCT for games written in Python."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from gym_lstd.checks import FloatArray, IntArray, Seed, as_count, as_gamma, as_generator, as_vector
from gym_lstd.errors import InvalidInputError
from gym_lstd.search.budget import checked_budget, slices
from gym_lstd.search.rules import Rule, as_setting, ucb_rule
from gym_lstd.search.simulation import NO_MOVES, credit, descend, update
from gym_lstd.search.tree import (
    MAX_ACTIONS,
    Tree,
    edges_of,
    expand,
    find_node,
    grown_array,
    new_tree,
    reserve,
    set_prior,
)

MAX_HORIZON = 1_000_000
_LONGEST_DEFAULT_HORIZON = 1000
_NEGLIGIBLE_DISCOUNT = 1e-3

_END, _LEAF, _UNSEEN = -1, -2, -3  # in place of a node
# By edge: what the action of a deterministic game led to.
_LINK = np.dtype([("known", "?"), ("node", "i4"), ("reward", "f8"), ("discount", "f8")], align=True)


State = TypeVar("State", bound=Hashable)


class Game(ABC, Generic[State]):
    """The rules of a game for one player, or of a zero-sum game for two.

    States are hashable and never altered, and equal ones share statistics. Actions are 0 to `n_actions` - 1.
    Set `deterministic` if `step` involves no chance: the search then remembers its results, and is faster.
    """

    n_actions: int
    deterministic: bool = False

    @abstractmethod
    def step(
        self, state: State, action: int, rng: np.random.Generator
    ) -> tuple[State, float, bool] | tuple[State, float, bool, int]:
        """`(next_state, reward, terminated)`, with the reward of player 0 and any chance drawn from `rng`.

        A fourth item gives the number of steps that an option lasted.
        """

    def actions(self, state: State) -> Sequence[int]:
        """The legal actions; by default all. A simulation stops at a state with none."""
        return range(self.n_actions)

    def player(self, state: State) -> int:
        """Who moves: 0, who maximises the rewards, or 1, who minimises them."""
        return 0


@dataclass(frozen=True)
class SearchResult:
    """The legal actions of the searched state, most visited first, with their visits and mean returns.

    The returns are those of the player who moves, and NaN for an action that was never tried.
    """

    actions: IntArray
    visits: IntArray
    values: FloatArray

    @property
    def action(self) -> int:
        """The most visited action."""
        return int(self.actions[0])

    @classmethod
    def at_root(cls, tree: Tree) -> "SearchResult":
        edges = edges_of(tree, 0)
        values = np.where(edges["visits"] > 0, edges["value"], np.nan)
        return cls(edges["action"].astype(np.int64), edges["visits"].astype(np.int64), values)


def as_horizon(horizon: int | None, gamma: float) -> int:
    """`horizon`, or the steps after which rewards are discounted to a thousandth, but at most 1,000."""
    if horizon is not None:
        return as_count(horizon, "horizon", maximum=MAX_HORIZON)
    if gamma**_LONGEST_DEFAULT_HORIZON >= _NEGLIGIBLE_DISCOUNT:
        return _LONGEST_DEFAULT_HORIZON
    return math.ceil(math.log(_NEGLIGIBLE_DISCOUNT, gamma)) if gamma else 1


class UCT(Generic[State]):
    """Monte-Carlo tree search with upper confidence bounds (Kocsis and Szepesvari, 2006).

    Args:
        n_iterations, seconds: the budget of each search; it ends at whichever comes first. With neither,
            1,000 iterations.
        gamma: the discount.
        horizon: the most steps in a simulation; by default until gamma ** steps is 0.001, or 1,000.
        tuned: UCB1-tuned if true, else UCB1. The bonus is scaled to the returns seen at each node.
        exploration: the constant c under the bonus's root; by default 1 if tuned, else 2.
        rave: k in RAVE's weight sqrt(k / (3N + k)) at a node with N visits; 0 is no RAVE.
        widening: b, so that a node with N visits considers N ** b actions, admitted by their RAVE or prior
            value; 0 considers all.
        prior: a function from a state to a value for each of `game.actions(state)`, for the player who moves.
        prior_visits: the number of trials that a prior counts for.
        value: a function from a state to player 0's return from there, used in place of random playouts.
    """

    def __init__(
        self,
        game: Game[State],
        n_iterations: int | None = None,
        *,
        seconds: float | None = None,
        gamma: float = 1.0,
        horizon: int | None = None,
        tuned: bool = False,
        exploration: float | None = None,
        rave: float = 0.0,
        widening: float = 0.0,
        prior: Callable[[State], ArrayLike] | None = None,
        prior_visits: float = 10.0,
        value: Callable[[State], float] | None = None,
        seed: Seed = None,
        progress: bool | None = None,
    ) -> None:
        if not isinstance(game, Game):
            raise InvalidInputError(
                f"game is a {type(game).__name__}. Subclass gym_lstd.search.Game, or for a Gymnasium "
                "environment use UCTPolicy."
            )
        self.game, self.prior, self.value, self.progress = game, prior, value, progress
        self._n_actions = as_count(getattr(game, "n_actions", None), "game.n_actions", maximum=MAX_ACTIONS)
        self.budget = checked_budget(1000 if n_iterations is seconds is None else n_iterations, seconds)
        self.gamma = as_gamma(gamma)
        self.horizon = as_horizon(horizon, self.gamma)
        self.rule = ucb_rule(tuned, exploration)._replace(
            rave=as_setting(rave, "rave"), widening=as_setting(widening, "widening", below=1)
        )
        self.prior_visits = as_setting(prior_visits, "prior_visits")
        self.rng = as_generator(seed)

    def search(self, state: State) -> SearchResult:
        """Spend the budget on a new tree rooted at `state`."""
        if not isinstance(state, Hashable):
            raise InvalidInputError(f"A {type(state).__name__} cannot be a state. Use a tuple or bytes.")
        # For single draws, Python's generator is several times faster than NumPy's.
        self._dice = random.Random(int(self.rng.integers(2**63)))
        self._tree = reserve(new_tree(self._n_actions, self.horizon), 1, self._n_actions)
        self._links = np.zeros(0, _LINK)
        self._states: list[State] = []
        self._nodes: dict[State, int] = {}
        if self._add_node(state) == _LEAF:
            raise InvalidInputError("The state has no legal action. Search from one where the game goes on.")
        for n in slices(*self.budget, progress=self.progress):
            self._tree = reserve(self._tree, n, n * self._n_actions)
            if len(self._links) < len(self._tree.edges):
                self._links = grown_array(self._links, len(self._links), len(self._tree.edges))
            for _ in range(n):
                self._simulate()
        return SearchResult.at_root(self._tree)

    def _simulate(self) -> None:
        tree, rule, game, links = self._tree, self.rule, self.game, self._links
        node, reward, discount, expanded = 0, 0.0, 1.0, False
        while node >= 0:
            node, edge, action, steps_left = _descend_to_unknown(tree, rule, links, node, reward, discount)
            if edge < 0:
                state, reward, discount = self._states[max(node, 0)], 0.0, 1.0
                break
            state, reward, ended, *duration = game.step(self._states[node], action, self.rng)
            reward, discount = _finite(reward), self.gamma ** duration[0] if duration else self.gamma
            node = _END if ended else self._nodes.get(state, _UNSEEN)
            if node == _UNSEEN:
                # Most leaves are never reached again, so a state gets its edges at its second visit.
                node = self._nodes[state] = _LEAF
            elif node == _LEAF and not expanded:
                node, expanded = self._add_node(state), True
            if game.deterministic and node != _LEAF:
                links[edge] = True, node, reward, discount
        if node == _END:
            value, moves, movers = 0.0, NO_MOVES, NO_MOVES
        elif self.value is None:
            value, moves, movers = self._play_out(state, steps_left)
        else:
            value, moves, movers = self.value(state), NO_MOVES, NO_MOVES
        update(tree, rule, _finite(reward + discount * value), moves, movers)

    def _add_node(self, state: State) -> int:
        """The new node of a state, unless it has no action."""
        legal = self.game.actions(state)
        if len(legal) == 0:
            return _LEAF
        player = self.game.player(state)
        if player not in (0, 1):
            raise InvalidInputError(f"game.player gave {player!r}. Return 0 or 1.")
        order = self.rng.permutation(len(legal))
        node = self._nodes[state] = find_node(self._tree, len(self._states), int(player))
        self._states.append(state)
        expand(self._tree, node, self._checked(legal)[order])
        if self.prior is not None:
            values = as_vector(self.prior(state), "The prior's result", len(legal))
            for position, value in enumerate(values[order].tolist()):
                set_prior(self._tree, node, position, value, self.prior_visits, self.prior_visits)
        return node

    def _play_out(self, state: State, steps: int) -> tuple[float, IntArray, IntArray]:
        game, uniform, with_rave = self.game, self._dice.random, self.rule.rave > 0
        total, weight, moves, movers = 0.0, 1.0, [], []
        for _ in range(steps):
            legal = game.actions(state)
            if len(legal) == 0:
                break
            action = legal[int(uniform() * len(legal))]
            if with_rave:
                moves.append(action)
                movers.append(1 if game.player(state) else 0)
            outcome = game.step(state, action, self.rng)
            state, total = outcome[0], total + weight * outcome[1]
            if outcome[2]:
                break
            weight *= self.gamma ** outcome[3] if len(outcome) > 3 else self.gamma
        return (total, self._checked(moves), np.array(movers)) if moves else (total, NO_MOVES, NO_MOVES)

    def _checked(self, actions: Sequence[int]) -> IntArray:
        """Compiled code does not check its indices."""
        array = np.array(actions)
        whole = array.dtype.kind in "iu" and array.ndim == 1
        if not (whole and min(actions) >= 0 and max(actions) < self._n_actions):
            raise InvalidInputError(
                f"game.actions gave {actions}. Return a list of integers from 0 to {self._n_actions - 1}."
            )
        return array.astype(np.int64, copy=False)


@njit(cache=True)
def _descend_to_unknown(
    tree: Tree, rule: Rule, links: NDArray[Any], node: int, reward: float, discount: float
) -> tuple[int, int, int, int]:
    """Credit the last step, and descend until the game must be asked what an action leads to.

    Returns the node, edge and action reached and the steps left; the edge is -1 if the simulation is over.
    """
    used = tree.used[0]
    while True:
        if used.steps:
            credit(tree, reward, discount)
        if node == _END or used.steps == len(tree.path):
            return node, -1, -1, 0
        action = descend(tree, rule, node)
        edge = tree.path[used.steps - 1].edge
        if not links[edge].known:
            return node, edge, action, len(tree.path) - used.steps
        node, reward, discount = links[edge].node, links[edge].reward, links[edge].discount


def _finite(number: Any) -> float:
    if not math.isfinite(number):
        raise InvalidInputError(f"A reward or value is {number}. Return finite numbers.")
    return float(number)
