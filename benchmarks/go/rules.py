"""The rules against two independent engines, over random games.

    python -m benchmarks.go.rules

Compares the legal moves at every turn, and the end of each game. Needs open_spiel and GNU Go.
"""

import argparse
from collections import Counter

import numpy as np
import pyspiel

from benchmarks.go.match import GNUGO, NAMES, gnugo
from benchmarks.harness import print_table
from gym_lstd.go import BLACK, WHITE, Game

COLUMNS = ["games", "positions", "superko bans", "disagreements"]


def random_move(legal, rng):
    return int(rng.choice(np.flatnonzero(legal)))


def against_open_spiel(size, rng, tally):
    """open_spiel knows simple ko only: a move that repeats a position is legal there, and ends the game."""
    game = Game(size, komi=float(rng.integers(-size, size)) + 0.5)
    state = pyspiel.load_game("go", {"board_size": size, "komi": game.komi}).new_initial_state()
    # It counts rows from the bottom.
    theirs = np.append(np.arange(size * size).reshape(size, size)[::-1], size * size)
    seen = {stones_of(state, size).tobytes()}
    while not state.is_terminal():
        legal, their_legal = game.legal_actions(), np.array(state.legal_actions_mask(), dtype=bool)[theirs]
        for action in np.flatnonzero(legal != their_legal):
            repeats = their_legal[action] and stones_of(state.child(theirs[action]), size).tobytes() in seen
            tally["superko bans" if repeats else "disagreements"] += 1
        action = random_move(legal, rng)
        game.play(action)
        state.apply_action(theirs[action])
        stones = stones_of(state, size)
        tally["disagreements"] += not np.array_equal(stones, game.stones)
        tally["disagreements"] += action != game.pass_action and stones.tobytes() in seen
        tally["positions"] += 1
        seen.add(stones.tobytes())
    tally["disagreements"] += state.returns()[0] != np.sign(game.score())


def stones_of(state, size):
    black, white = np.reshape(state.observation_tensor(0), (-1, size, size))[:2, ::-1]
    return (BLACK * black + WHITE * white).astype(np.uint8)


def against_gnugo(size, rng, tally, ask):
    """GNU Go has positional superko too, so the legal moves must be the same."""
    game = Game(size)
    ask(f"boardsize {size}")
    ask("clear_board")
    actions = {game.vertex(action): action for action in range(game.pass_action)}
    while not game.over and len(game.moves) < 2 * size * size:
        legal, mover = game.legal_actions(), NAMES[game.to_play]
        their_legal = sorted(actions[vertex] for vertex in ask(f"all_legal {mover}").split())
        tally["disagreements"] += their_legal != np.flatnonzero(legal[:-1]).tolist()
        tally["positions"] += 1
        action = random_move(legal, rng)
        ask(f"play {mover} {game.vertex(action)}")
        game.play(action)


def row(engine, compare, size, n_games, *arguments):
    rng, tally = np.random.default_rng(size), Counter(games=n_games)
    for _ in range(n_games):
        compare(size, rng, tally, *arguments)
    return [engine, size, *(tally[column] for column in COLUMNS)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gnugo", default=GNUGO)
    with gnugo(parser.parse_args().gnugo) as ask:
        plans = [("open_spiel", against_open_spiel, *plan) for plan in [(4, 2000), (9, 2000), (19, 20)]]
        plans += [("GNU Go", against_gnugo, *plan, ask) for plan in [(4, 500), (9, 100)]]
        print_table(["engine", "size", *COLUMNS], (row(*plan) for plan in plans))


if __name__ == "__main__":
    main()
