"""Games of a player against itself, with what its search said at every turn."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gym_lstd.checks import FloatArray
from gym_lstd.go.player import Analysis, GoPlayer
from gym_lstd.go.prior import Prior
from gym_lstd_envs.go import Game

SIZE = 9
_KOMIS = (5.5, 6.5, 7.5)
_MAX_MOVES = 100
_OPENING_MOVES = 6
_OPENING_POWER, _LATER_POWER = 0.7, 4.0  # a move is drawn in proportion to this power of its visits
_SOFTENING = 0.85  # of the prior, which would otherwise grow surer of itself with every round
_SETTLED_POINTS = 7.0  # a game ends when the doubt about owners adds up to fewer points


class Record(NamedTuple):
    """One game: its moves, and the analysis that came before each."""

    actions: list[int]
    analyses: list[Analysis]

    def positions(self) -> list[Game]:
        games = [Game(SIZE)]
        for action in self.actions[:-1]:
            games.append(games[-1].with_turn(games[-1].to_play))
            games[-1].play(action)
        return games


def preferences(analysis: Analysis, power: float) -> FloatArray:
    """A chance for each of the analysis's actions, in proportion to this power of its visits."""
    odds: FloatArray = analysis.visits.astype(np.float64) ** power
    return odds / float(odds.sum())


def self_play(prior: Prior | None, simulations: int, rng: np.random.Generator) -> Record:
    """Play a game. Without a prior the player knows nothing, and its playouts are uniform."""
    playouts, seed = "learned" if prior else "uniform", int(rng.integers(2**31))
    soft = prior and replace(prior, weights=_SOFTENING * prior.weights)
    player = GoPlayer(simulations, prior=soft, playouts=playouts, seed=seed)
    game, record = Game(SIZE, float(rng.choice(_KOMIS))), Record([], [])
    while len(game.moves) < _MAX_MOVES and not game.over:
        analysis = player.analyse(game)
        power = _OPENING_POWER if len(game.moves) < _OPENING_MOVES else _LATER_POWER
        record.actions.append(int(rng.choice(analysis.actions, p=preferences(analysis, power))))
        record.analyses.append(analysis)
        game.play(record.actions[-1])
        if (1 - analysis.ownership**2).sum() < _SETTLED_POINTS:
            break
    return record
