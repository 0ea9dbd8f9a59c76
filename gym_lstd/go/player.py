"""The Go player: a search for each move, and the judgement of when to pass or resign."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gym_lstd.checks import BoolArray, FloatArray, IntArray, as_count
from gym_lstd.errors import InvalidInputError
from gym_lstd.go.playouts import new_playout, play_out
from gym_lstd.go.prior import PriorLike, as_weights
from gym_lstd.go.simulations import ROOT, Task, baseline, simulate
from gym_lstd.policies import Policy
from gym_lstd.search.budget import slices
from gym_lstd.search.rules import Rule
from gym_lstd.search.tree import edges_of, new_tree, reserve
from gym_lstd.spaces import Batch
from gym_lstd_envs.go import BLACK, WHITE, Game
from gym_lstd_envs.go.board import N_POINTS, Boards, area_margin
from gym_lstd_envs.go.observation import rebuild

MAX_SIMULATIONS = 10**8
_RAVE = Rule(exploration=0.0, value_range=2.0, rave=1000.0)
_PLAIN = Rule(exploration=0.1, value_range=2.0)
_LEARNED_VISITS, _EVEN_VISITS, _NO_VISITS = (10.0, 30.0), (5.0, 10.0), (0.0, 0.0)  # real and RAVE
_BASELINE_SHARE = 0.7
_MAX_DEPTH = 200
_EDGE_BUDGET = 5_000_000  # longer searches expand their leaves later, to stay near this many edges
_RESIGN_BELOW, _RESIGN_AFTER = 0.1, 50  # share of simulations not lost; simulations
_OWNERSHIP_PLAYOUTS = 200


@dataclass(frozen=True, eq=False)
class Analysis:
    """The moves that a search considered, most visited first. Chances of winning are the mover's.

    Attributes:
        actions, visits: each move, and the simulations that began with it.
        win_rates: estimates from those simulations and the prior, from 0 to 1.
        overall_win_rate: the share of all simulations that the mover did not lose.
    """

    actions: IntArray
    visits: IntArray
    win_rates: FloatArray
    overall_win_rate: float


class GoPlayer(Policy):
    """UCT with RAVE and a learned prior (Gelly and Silver, 2007). It is also a policy for `Go-v0`.

    Args:
        simulations: the most that a move may use. Each move starts a new tree.
        rave: mix in all-moves-as-first values with weight sqrt(k / (3N + k)), k = 1,000.
        prior: True for the weights that ship, False for none, or a `Prior` or the path of one.
        playouts: "mogo" or "uniform".
        seed: for `choose` and `analyse`. As a policy it draws from its caller's generator.
    """

    def __init__(
        self,
        simulations: int = 3000,
        *,
        rave: bool = True,
        prior: PriorLike = True,
        playouts: str = "mogo",
        seed: int | None = None,
    ) -> None:
        if playouts not in ("mogo", "uniform"):
            raise InvalidInputError(f"playouts is {playouts!r}. Pass 'mogo' or 'uniform'.")
        self.simulations = as_count(simulations, "simulations", maximum=MAX_SIMULATIONS)
        self._rule = _RAVE if rave else _PLAIN
        self._weights = as_weights(prior)
        self._mogo = playouts == "mogo"
        self._rng = np.random.default_rng(None if seed is None else as_count(seed, "seed", minimum=0))

    def analyse(self, game: Game) -> Analysis:
        """Spend every simulation on the position, which is left as it was."""
        return self._search(game, game.legal_actions(), self._rng, stop_early=False)

    def choose(self, game: Game) -> int | None:
        """The action to play, or None to resign.

        It resigns once a quarter of the board is filled and it loses nine simulations in ten.
        """
        if _passing_wins(game, self._rng):
            return game.pass_action
        analysis = self._search(game, game.legal_actions(), self._rng, stop_early=True)
        hopeless = analysis.overall_win_rate < _RESIGN_BELOW and analysis.win_rates[0] < 0.5
        if hopeless and analysis.visits.sum() >= _RESIGN_AFTER and (game.stones > 0).mean() >= 0.25:
            return None
        return int(analysis.actions[0])

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> IntArray:
        """An action for each of a batch of `Go-v0` observations. It never resigns."""
        actions = [
            game.pass_action
            if _passing_wins(game, rng)
            else self._search(game, legal, rng, stop_early=True).actions[0]
            for game, legal in map(rebuild, observations)
        ]
        return np.array(actions, dtype=np.int64)

    def __call__(self, observation: ArrayLike) -> int:
        """The action for one `Go-v0` observation."""
        return int(self.act([observation], self._rng)[0])

    def _search(self, game: Game, legal: BoolArray, rng: np.random.Generator, stop_early: bool) -> Analysis:
        allowed = np.zeros(N_POINTS, dtype=np.bool_)
        allowed[game.points] = legal
        visits = _LEARNED_VISITS if len(self._weights) else _EVEN_VISITS if self._rule.rave else _NO_VISITS
        expand_after = 1 + self.simulations * len(legal) // _EDGE_BUDGET
        task = Task(
            game.boards,
            allowed,
            game.komi,
            self._mogo,
            self._weights,
            *visits,
            _BASELINE_SHARE if len(self._weights) else 0.0,
            expand_after,
            self.simulations,
            stop_early,
        )
        # A node is made only after `expand_after` simulations have ended on the edge above it.
        n_nodes = 1 + self.simulations // expand_after
        tree = reserve(new_tree(N_POINTS, _MAX_DEPTH), n_nodes, n_nodes * len(legal))
        playout, wins = new_playout(rng), 0
        for n_simulations in slices(self.simulations, None):
            wins = simulate(tree, self._rule, task, playout, n_simulations, wins)
        edges = edges_of(tree, ROOT)
        n_run = int(edges["visits"].sum())
        outcomes = edges["value"] + baseline(task.baseline_share, wins, n_run)
        return Analysis(
            (edges["action"][:, None] == game.points).argmax(axis=1),
            edges["visits"].astype(np.int64),
            np.clip((1 + outcomes) / 2, 0, 1),
            wins / n_run,
        )


def dead_stones(game: Game) -> BoolArray:
    """The stones whose points playouts mostly give to the other side, with shape (size, size)."""
    shares = _ownership(game, np.random.default_rng(0)).reshape(game.size, game.size)
    return np.asarray(((game.stones == BLACK) & (shares < 0)) | ((game.stones == WHITE) & (shares > 0)))


def _passing_wins(game: Game, rng: np.random.Generator) -> bool:
    """Whether the mover leads as the board stands, and the opponent has passed or nothing is left open."""
    if game.score() * (1 if game.to_play == BLACK else -1) <= 0:
        return False
    if game.boards["passes"][0]:
        return True
    owners = _owners(game, game.boards)
    return bool(owners.all() and (owners * _ownership(game, rng) > 0.8).all())


def _owners(game: Game, boards: Boards) -> NDArray[np.int64]:
    """1 for each point in Black's area, -1 in White's and 0 in neither."""
    reach = np.empty(N_POINTS, dtype=np.uint8)
    area_margin(boards[0], reach)
    return np.array([0, 1, -1, 0])[reach[game.points[:-1]]]


def _ownership(game: Game, rng: np.random.Generator) -> FloatArray:
    """The mean of `_owners` at the end of playouts."""
    playout, total = new_playout(rng), np.zeros(game.size**2)
    for _ in range(_OWNERSHIP_PLAYOUTS):
        boards = game.boards.copy()
        play_out(boards[0], playout, True)
        total += _owners(game, boards)
    return total / _OWNERSHIP_PLAYOUTS
