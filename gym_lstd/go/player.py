"""The Go player: a search for each move, and the judgement of when to pass or resign."""

import copy
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import BoolArray, FloatArray, IntArray, as_count
from gym_lstd.errors import InvalidInputError
from gym_lstd.go.ownership import current_owners
from gym_lstd.go.playouts.features import as_gains
from gym_lstd.go.playouts.mogo import mogo_weights, uniform_weights
from gym_lstd.go.playouts.odds import Playout, new_playout
from gym_lstd.go.prior import PriorLike, as_prior, shipped
from gym_lstd.go.shapes import new_survey
from gym_lstd.go.simulations import OWNERS, ROOT, RUNS, WINS, Task, simulate
from gym_lstd.policies import Policy
from gym_lstd.search.budget import checked_budget, slices
from gym_lstd.search.rules import Rule
from gym_lstd.search.tree import Tree, edges_of, new_tree, reserve
from gym_lstd.spaces import Batch
from gym_lstd_envs.go import BLACK, Game
from gym_lstd_envs.go.board import N_POINTS
from gym_lstd_envs.go.observation import rebuild

MAX_SIMULATIONS = 10**8
_PLAYOUTS = ("learned", "mogo", "uniform")
_RAVE_LIMIT, _GUIDANCE, _PLAIN_EXPLORATION = 2000.0, 0.3, 0.1
_MAX_DEPTH = 200
_RESERVED_AT_ONCE = 4000  # simulations; a search of no more never has to move its tree
_CHECK_SHARE = 0.25  # of a move's budget, for what the opponent could do after a pass
_SETTLED = 0.8  # a mean owner past this leaves no doubt
_RESIGN_BELOW, _RESIGN_AFTER = 0.1, 50  # share of simulations not lost; simulations


@dataclass(frozen=True, eq=False)
class Analysis:
    """The moves that a search considered, most visited first. Chances of winning are the mover's.

    Attributes:
        actions, visits: each move, and the simulations that began with it.
        win_rates: the share of those that it did not lose, with the search's own estimate as one more.
        overall_win_rate: the share of all simulations that the mover did not lose.
        ownership: the mean owner of each point at their end, from -1 for White to 1 for Black.
    """

    actions: IntArray
    visits: IntArray
    win_rates: FloatArray
    overall_win_rate: float
    ownership: FloatArray


class _Decision(NamedTuple):
    search: tuple[Analysis, Tree] | None  # None for a pass that needs no search
    n_run: int


class GoPlayer(Policy):
    """UCT with RAVE (Gelly and Silver, 2011), and a prior and playouts that it has learned.

    It is also a policy for `Go-v0`.

    Args:
        simulations: the most that a move may run.
        rave: mix in all-moves-as-first values, with the weight that has the least squared error.
        prior: True for the weights that ship, False for none, or a `Prior` or the path of one.
        playouts: "learned" for the prior's, or without one those that ship; "mogo"; or "uniform".
        keep_tree: `choose` starts from what its last search found about the position.
        seed: for `choose` and `analyse`. As a policy it draws from its caller's generator.

    Attributes:
        n_run, n_kept: the simulations that `choose` has run in all, and those that its roots inherited.
    """

    def __init__(
        self,
        simulations: int = 3000,
        *,
        rave: bool = True,
        prior: PriorLike = True,
        playouts: str = "learned",
        keep_tree: bool = True,
        seed: int | None = None,
    ) -> None:
        if playouts not in _PLAYOUTS:
            raise InvalidInputError(f"playouts is {playouts!r}. Pass 'learned', 'mogo' or 'uniform'.")
        self.simulations = as_count(simulations, "simulations", maximum=MAX_SIMULATIONS)
        known = as_prior(prior)
        self._rule = Rule(
            exploration=0.0 if rave or known else _PLAIN_EXPLORATION,
            value_range=2.0,
            rave=_RAVE_LIMIT if rave else 0.0,
            least_error=True,
            guidance=_GUIDANCE,
        )
        self._weights = known.for_moves() if known else np.zeros(0, dtype=np.float32)
        if playouts == "learned":
            self._gains = as_gains((known or shipped()).for_playouts())
        else:
            self._gains = as_gains(mogo_weights() if playouts == "mogo" else uniform_weights())
        self._keep_tree = bool(keep_tree)
        self._kept: dict[
            tuple[int, float], Tree
        ] = {}  # the last tree, by the size and komi that it holds for
        self.n_run = self.n_kept = 0
        self._rng = np.random.default_rng(None if seed is None else as_count(seed, "seed", minimum=0))

    def __copy__(self) -> Self:
        """A player that would make the same moves, and whose searches leave this one as it is."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _rng=copy.deepcopy(self._rng))
        return twin

    def analyse(self, game: Game) -> Analysis:
        """Spend every simulation on the position, in a new tree. The game is left as it was."""
        playout = new_playout(self._gains, self._rng)
        return self._search(game, game.legal_actions(), playout, self.simulations, stop_early=False)[0]

    def choose(self, game: Game, seconds: float | None = None) -> int | None:
        """The action to play, or None to resign. The search ends after `seconds`, if those come first.

        It resigns once a quarter of the board is filled and it loses nine simulations in ten.
        """
        checked_budget(self.simulations, seconds)
        playout, setting = new_playout(self._gains, self._rng), (game.size, game.komi)
        move = self._decide(game, game.legal_actions(), playout, self._kept.get(setting), seconds)
        self.n_run += move.n_run
        if move.search is None:
            return game.pass_action
        analysis, tree = move.search
        self._kept = {setting: tree} if self._keep_tree else {}
        n_run = int(analysis.visits.sum())
        self.n_kept += int(edges_of(tree, ROOT)["visits"].sum()) - n_run
        hopeless = analysis.overall_win_rate < _RESIGN_BELOW and analysis.win_rates[0] < 2 * _RESIGN_BELOW
        if hopeless and n_run >= _RESIGN_AFTER and (game.stones > 0).mean() >= 0.25:
            return None
        return int(analysis.actions[0])

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> IntArray:
        """An action for each of a batch of `Go-v0` observations. It never resigns, and keeps no tree."""
        playout, actions = new_playout(self._gains, rng), []
        for game, legal in map(rebuild, np.asarray(observations)):
            search = self._decide(game, legal, playout).search
            actions.append(search[0].actions[0] if search else game.pass_action)
        return np.array(actions, dtype=np.int64)

    def __call__(self, observation: ArrayLike) -> int:
        """The action for one `Go-v0` observation."""
        return int(self.act(np.asarray(observation)[np.newaxis], self._rng)[0])

    def _decide(
        self,
        game: Game,
        legal: BoolArray,
        playout: Playout,
        earlier: Tree | None = None,
        seconds: float | None = None,
    ) -> _Decision:
        """Pass if that wins at once, or if all is settled with the opponent to move. Otherwise search."""
        n_checked = 0
        if game.score() * (1 if game.to_play == BLACK else -1) > 0:
            if game.boards["passes"][0]:
                return _Decision(None, 0)
            owners = current_owners(game)
            if owners.all():
                after = game.with_turn(game.to_play)
                after.play(game.pass_action)
                n_checked = math.ceil(_CHECK_SHARE * self.simulations)
                limit = seconds and _CHECK_SHARE * seconds
                reply, _ = self._search(
                    after, after.legal_actions(), playout, n_checked, seconds=limit, stop_early=False
                )
                if reply.overall_win_rate < _RESIGN_BELOW and (owners * reply.ownership > _SETTLED).all():
                    return _Decision(None, int(reply.visits.sum()))
                n_checked, seconds = int(reply.visits.sum()), seconds and (1 - _CHECK_SHARE) * seconds
        n_left = max(self.simulations - n_checked, 1)
        search = self._search(game, legal, playout, n_left, earlier=earlier, seconds=seconds)
        return _Decision(search, n_checked + int(search[0].visits.sum()))

    def _search(
        self,
        game: Game,
        legal: BoolArray,
        playout: Playout,
        budget: int,
        *,
        stop_early: bool = True,
        earlier: Tree | None = None,
        seconds: float | None = None,
    ) -> tuple[Analysis, Tree]:
        allowed, tally = np.zeros(N_POINTS, dtype=np.bool_), np.zeros((3, N_POINTS), dtype=np.int64)
        allowed[game.points] = legal
        task = Task(game.boards, len(game.moves), allowed, game.komi, self._weights, stop_early, tally)
        tree, survey, n_left = new_tree(N_POINTS, _MAX_DEPTH), new_survey(), budget
        earlier = earlier or new_tree(N_POINTS, _MAX_DEPTH)
        old_nodes, old_edges, _ = earlier.used.item()
        for n_simulations in slices(budget, seconds):
            # A simulation makes one node at most, besides those that it inherits.
            n_nodes = 1 + min(n_left, _RESERVED_AT_ONCE if n_left == budget else n_simulations)
            tree = reserve(tree, n_nodes + old_nodes, n_nodes * len(legal) + old_edges)
            if not simulate(tree, earlier, self._rule, task, playout, survey, n_simulations, n_left):
                break
            n_left -= n_simulations
        edges = edges_of(tree, ROOT)
        runs, wins = tally[[RUNS, WINS]][:, edges["action"]]
        analysis = Analysis(
            (edges["action"][:, None] == game.points).argmax(axis=1),
            runs,
            (wins + np.clip((1 + edges["value"]) / 2, 0, 1)) / (runs + 1),
            float(wins.sum() / runs.sum()),
            tally[OWNERS, game.points[:-1]].reshape(game.size, game.size) / runs.sum(),
        )
        return analysis, tree
