"""The Go player against GNU Go at level 10: 9 x 9, Chinese rules, komi 7.5, colours alternating.

    python -m benchmarks.go.match [prior] [rave] [plain] --games 100 --results FILE

Each game is appended to the results file as it ends, and games that are there already are not played again.
Needs GNU Go (Debian's `gnugo`).
"""

import argparse
import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from scipy.stats import binomtest

from benchmarks.harness import print_table
from gym_lstd.go import BLACK, WHITE, Game, GoPlayer
from gym_lstd.progress import progress_bar

PLAYERS = {
    "prior": {},
    "rave": {"prior": False},
    "plain": {"prior": False, "rave": False},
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


def play(program, player, colour, seed):
    """One game to a resignation or two passes. Both sides capture dead stones, so the board is the score."""
    game = Game(9, 7.5)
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
        "colour": NAMES[colour],
        "won": winner == colour,
        "score": game.score() if game.over else "resignation",
        "moves": " ".join(game.vertex(action) for _, action in game.moves),
    }


def read(path, name, simulations):
    records = map(json.loads, path.read_text().splitlines())
    return {r["game"]: r for r in records if (r["player"], r["simulations"]) == (name, simulations)}


def row(name, records):
    wins = sum(record["won"] for record in records)
    low, high = binomtest(wins, len(records)).proportion_ci(method="wilson")
    by_colour = [[record["won"] for record in records if record["colour"] == c] for c in NAMES.values()]
    shares = [f"{sum(results)} of {len(results)}" for results in by_colour]
    return [name, len(records), f"{wins / len(records):.0%}", f"{low:.0%} to {high:.0%}", *shares]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("players", nargs="*", default=list(PLAYERS), help=", ".join(PLAYERS))
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--simulations", type=int, default=3000)
    parser.add_argument("--results", type=Path, default=Path("go_match.jsonl"))
    parser.add_argument("--gnugo", default=GNUGO)
    args = parser.parse_args()
    args.results.touch()
    for name in args.players:
        left = sorted(set(range(1, args.games + 1)) - set(read(args.results, name, args.simulations)))
        with progress_bar(name, len(left)) as bar:
            for number in left:
                player = GoPlayer(args.simulations, seed=number, **PLAYERS[name])
                record = {"player": name, "simulations": args.simulations, "game": number}
                record |= play(args.gnugo, player, BLACK if number % 2 else WHITE, number)
                with args.results.open("a") as file:
                    print(json.dumps(record), file=file)
                bar.update()
    print_table(
        ["player", "games", "wins", "95% interval", "as Black", "as White"],
        [row(name, read(args.results, name, args.simulations).values()) for name in args.players],
    )


if __name__ == "__main__":
    main()
