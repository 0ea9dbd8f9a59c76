"""Simulations a CPU second from the empty board, against open_spiel's C++ MCTSBot with uniform rollouts.

python -m benchmarks.go.speed

Needs open_spiel.
"""

import numpy as np
import pyspiel

from benchmarks.harness import cpu_seconds, print_table
from gym_lstd.go import Game, GoPlayer

PLAYERS = {
    "plain UCT, uniform playouts": {"rave": False, "prior": False, "playouts": "uniform"},
    "RAVE, uniform playouts": {"prior": False, "playouts": "uniform"},
    "RAVE, prior and learned playouts": {},
}


def peer_rate(size, simulations):
    game = pyspiel.load_game("go", {"board_size": size, "komi": 7.5})
    evaluator = pyspiel.RandomRolloutEvaluator(1, 0)
    bot = pyspiel.MCTSBot(game, evaluator, 2**0.5, simulations, 10_000, False, 0, False)
    seconds, root = cpu_seconds(lambda: bot.mcts_search(game.new_initial_state()), repeats=2)
    return root.explore_count / seconds


def our_rate(size, simulations, options):
    player = GoPlayer(simulations, seed=0, **options)
    seconds, analysis = cpu_seconds(lambda: player.analyse(Game(size)), repeats=2)
    return np.sum(analysis.visits) / seconds


def rows():
    for size, simulations in [(9, 3000), (9, 30_000), (19, 3000)]:
        peer = peer_rate(size, simulations)
        yield [size, simulations, "open_spiel MCTSBot", round(peer), 1.0]
        for name, options in PLAYERS.items():
            rate = our_rate(size, simulations, options)
            yield [size, simulations, name, round(rate), rate / peer]


if __name__ == "__main__":
    GoPlayer(10).analyse(Game())  # compiles
    print_table(["size", "simulations", "player", "simulations a second", "ratio"], rows())
