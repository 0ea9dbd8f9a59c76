"""The Go player against GNU Go at level 10: 9 x 9, Chinese rules, komi 7.5, colours alternating.

    python -m benchmarks.go.match [PLAYER ...] --games 200 --simulations 3000 --jobs 2

A game's number seeds both sides. Those below 10,001 were used in development.
Needs GNU Go (Debian's `gnugo`).
"""

import argparse
import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from joblib import Parallel, delayed
from scipy.stats import binomtest

from benchmarks.harness import print_table
from gym_lstd.go import BLACK, WHITE, Game, GoPlayer
from gym_lstd.progress import progress_bar

PLAYERS = {
    "default": {},
    "new-tree": {"keep_tree": False},
    "rave": {"keep_tree": False, "prior": False, "playouts": "mogo"},
    "plain": {"keep_tree": False, "prior": False, "playouts": "mogo", "rave": False},
}
GNUGO = "/usr/games/gnugo"
NAMES = {BLACK: "black", WHITE: "white"}


@contextmanager
def gnugo(program, *options):
    """A function that sends GNU Go one command and returns its answer."""
    command = [program, "--mode=gtp", "--chinese-rules", "--positional-superko", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            reply = ""
            while text := process.stdout.readline().strip():
                reply += text + " "
            if not reply.startswith("="):
                raise RuntimeError(f"GNU Go answered {reply!r} to {line!r}")
            return reply[1:].strip()

        yield ask


def play(program, name, simulations, seed):
    """One game to a resignation or two passes. Both sides capture dead stones, so the board is the score."""
    game, colour = Game(9, 7.5), BLACK if seed % 2 else WHITE
    player = GoPlayer(simulations, seed=seed, **PLAYERS[name])
    options = ["--level=10", "--capture-all-dead", "--boardsize=9", "--komi=7.5", f"--seed={seed}"]
    with gnugo(program, *options) as ask:
        while not game.over:
            mover = NAMES[game.to_play]
            if game.to_play == colour:
                action = player.choose(game)
                if action is not None:
                    ask(f"play {mover} {game.vertex(action)}")
            else:
                vertex = ask(f"genmove {mover}")
                action = None if vertex == "resign" else game.action(vertex)
            if action is None:
                break
            game.play(action)
    winner = (BLACK if game.score() > 0 else WHITE) if game.over else BLACK + WHITE - game.to_play
    return {
        "player": name,
        "game": seed,
        "colour": NAMES[colour],
        "won": winner == colour,
        "score": game.score() if game.over else "resignation",
        "turns": sum(mover == colour for mover, _ in game.moves),
        "run": player.n_run,
        "kept": player.n_kept,
        "moves": " ".join(game.vertex(action) for _, action in game.moves),
    }


def row(name, records):
    wins = sum(record["won"] for record in records)
    low, high = binomtest(wins, len(records)).proportion_ci(method="wilson")
    by_colour = [[record["won"] for record in records if record["colour"] == c] for c in NAMES.values()]
    shares = [f"{sum(results)} of {len(results)}" for results in by_colour]
    turns, run, kept = (sum(record[key] for record in records) for key in ("turns", "run", "kept"))
    rates = [f"{wins / len(records):.1%}", f"{low:.0%} to {high:.0%}"]
    return [name, len(records), *rates, *shares, round(run / turns), round(kept / turns)]


def match(name, args):
    seeds = range(args.first_game, args.first_game + args.games)
    games = (delayed(play)(args.gnugo, name, args.simulations, seed) for seed in seeds)
    with progress_bar(name, args.games) as bar:
        for record in Parallel(args.jobs, return_as="generator", batch_size=1)(games):
            if args.record:
                with args.record.open("a") as file:
                    print(json.dumps(record), file=file)
            bar.update()
            yield record


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("players", nargs="*", default=["default"], help=", ".join(PLAYERS))
    parser.add_argument("--games", type=int, default=200)
    parser.add_argument("--first-game", type=int, default=10_001)
    parser.add_argument("--simulations", type=int, default=3000)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--record", type=Path, help="a file to which each game is added, as a line of JSON")
    parser.add_argument("--gnugo", default=GNUGO)
    args = parser.parse_args()
    print_table(
        ["player", "games", "wins", "95% interval", "as Black", "as White", "run a move", "kept a move"],
        (row(name, list(match(name, args))) for name in args.players),
    )


if __name__ == "__main__":
    main()
