"""The Go Text Protocol, version 2, through which Go boards and referees talk to a player."""

import copy
import inspect
import re
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib.metadata import version
from typing import TextIO

from gym_lstd.errors import FileFormatError, InvalidInputError
from gym_lstd.go.clock import Clock
from gym_lstd.go.handicap import handicap_stones, most_fixed_stones
from gym_lstd.go.ownership import chains, dead_stones
from gym_lstd.go.player import GoPlayer
from gym_lstd.go.prior import PriorLike
from gym_lstd.go.records import replay
from gym_lstd_envs.go import BLACK, WHITE, Game

_COLOURS = {"b": BLACK, "black": BLACK, "w": WHITE, "white": WHITE}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_NUMBER = re.compile(r"[0-9]{1,10}")
_SECONDS = re.compile(r"-?[0-9]{1,10}(\.[0-9]*)?")  # some referees send fractions, or time overdrawn


class _Refusal(Exception):
    """A command failed. The message is the one that the protocol lays down, where it has one."""


def serve_gtp(
    simulations: int = 3000,
    seed: int | None = None,
    *,
    prior: PriorLike = True,
    commands: Iterable[str] | None = None,
    replies: TextIO | None = None,
) -> None:
    """Answer GTP commands until `quit` or the end of the input. A command that fails changes nothing.

    `simulations`, `seed` and `prior` are those of `GoPlayer`. `commands` and `replies` default to standard
    input and output.
    """
    engine = _Engine(GoPlayer(simulations, prior=prior, seed=seed))
    if commands is None:
        # Comments and players' names come in any encoding.
        commands = (line.decode("utf-8", "replace") for line in sys.stdin.buffer)
    for line in commands:
        words = _CONTROL.sub("", line).partition("#")[0].split()
        if not words:
            continue
        number = words.pop(0) if _NUMBER.fullmatch(words[0]) else ""
        try:
            reply = f"={number} {engine.run(words)}"
        except _Refusal as refusal:
            reply = f"?{number} {refusal}"
        print(reply, end="\n\n", file=replies, flush=True)
        if words == ["quit"]:
            return


class _Engine:
    """Each method named `do_*` is a command, with its arguments as words."""

    def __init__(self, player: GoPlayer) -> None:
        self.player = player
        self.game = Game()
        self.earlier: list[Game] = []
        self.full_clock: Clock | None = None
        self.clocks: dict[int, Clock] = {}  # by colour; a side without one has no limit
        self.commands: dict[str, Callable[..., str | None]] = {
            name.removeprefix("do_"): getattr(self, name) for name in dir(self) if name.startswith("do_")
        }

    def run(self, words: list[str]) -> str:
        if not words or words[0] not in self.commands:
            raise _Refusal("unknown command")
        command = self.commands[words[0]]
        try:
            inspect.signature(command).bind(*words[1:])
        except TypeError:
            raise _Refusal("syntax error") from None
        return command(*words[1:]) or ""

    def do_protocol_version(self) -> str:
        return "2"

    def do_name(self) -> str:
        return "gym-lstd"

    def do_version(self) -> str:
        return version("gym-lstd")

    def do_known_command(self, name: str) -> str:
        return "true" if name in self.commands else "false"

    def do_list_commands(self) -> str:
        return "\n".join(self.commands)

    def do_quit(self) -> None:
        """The serving loop stops after the reply."""

    def do_boardsize(self, size: str) -> None:
        try:
            self._start(Game(_whole_number(size), self.game.komi))
        except InvalidInputError:
            raise _Refusal("unacceptable size") from None

    def do_clear_board(self) -> None:
        self._start(Game(self.game.size, self.game.komi))

    def do_komi(self, komi: str) -> None:
        try:
            self.game.komi = float(komi)
        except ValueError:
            raise _Refusal("syntax error") from None

    def do_play(self, colour: str, vertex: str) -> None:
        game = self._turn_of(colour)
        if not re.fullmatch(r"pass|[a-hj-z][0-9]{1,2}", vertex.lower()):
            raise _Refusal("syntax error")
        try:
            game.play(game.action(vertex))
        except InvalidInputError:
            raise _Refusal("illegal move") from None
        self._advance(game)

    def do_genmove(self, colour: str) -> str:
        game = self._turn_of(colour)
        started = time.perf_counter()
        action = self.player.choose(game, self._allowance(game))
        if game.to_play in self.clocks:
            self.clocks[game.to_play].spend(time.perf_counter() - started)
        if action is None:
            return "resign"
        game.play(action)
        self._advance(game)
        return game.vertex(action)

    def do_reg_genmove(self, colour: str) -> str:
        game = self._turn_of(colour)
        action = copy.copy(self.player).choose(game, self._allowance(game))
        return "resign" if action is None else game.vertex(action)

    def do_time_settings(self, main_time: str, period_time: str, period_stones: str) -> None:
        clock = Clock(_seconds(main_time), _seconds(period_time), _whole_number(period_stones))
        # The protocol's way to lift the limit is a period with no stones. Some boards send all zeros.
        is_unlimited = not clock.period_stones if clock.period_seconds else not clock.seconds
        self.full_clock = None if is_unlimited else clock
        self._wind_clocks()
        # The search compiles or loads now, before the game's time runs.
        copy.copy(self.player).choose(Game(2), 0.001)

    def do_time_left(self, colour: str, seconds: str, stones: str) -> None:
        side, left, n_stones = self._turn_of(colour).to_play, _seconds(seconds), _whole_number(stones)
        if self.full_clock or left:
            self.clocks[side] = replace(self.full_clock or Clock(0), seconds=left, stones=n_stones)

    def do_loadsgf(self, first: str, *others: str) -> None:
        words = [first, *others]  # the protocol has no quotes, so a path with spaces comes in pieces
        before_move = int(words.pop()) if others and _NUMBER.fullmatch(others[-1]) else None
        try:
            *self.earlier, self.game = replay(" ".join(words), self.game.komi, before_move)
        except (InvalidInputError, FileFormatError) as error:
            print(error, file=sys.stderr)  # the reply's words are fixed
            raise _Refusal("cannot load file") from None

    def do_undo(self) -> None:
        if not self.earlier:
            raise _Refusal("cannot undo")
        self.earlier[-1].komi = self.game.komi
        self.game = self.earlier.pop()

    def do_showboard(self) -> str:
        return f"\n{self.game}"

    def do_fixed_handicap(self, number: str) -> str:
        if _whole_number(number) > most_fixed_stones(self.game.size):
            raise _Refusal("invalid number of stones")
        return self.do_place_free_handicap(number)

    def do_place_free_handicap(self, number: str) -> str:
        count, size = _whole_number(number), self.game.size
        if not 2 <= count < size**2:
            raise _Refusal("invalid number of stones")
        vertices = [self.game.vertex(action) for action in handicap_stones(size, count)]
        self.do_set_free_handicap(*vertices)
        return " ".join(vertices)

    def do_set_free_handicap(self, *vertices: str) -> None:
        if self.game.stones.any():
            raise _Refusal("board not empty")
        if len(vertices) < 2 or "pass" in map(str.lower, vertices):
            raise _Refusal("bad vertex list")
        game = Game(self.game.size, self.game.komi)
        try:
            for vertex in vertices:
                game = game.with_turn(BLACK)
                game.play(game.action(vertex))
        except InvalidInputError:
            raise _Refusal("bad vertex list") from None
        self.game, self.earlier = game, []

    def do_final_score(self) -> str:
        margin = self.game.score(dead=dead_stones(self.game))
        return f"{'B' if margin > 0 else 'W'}+{abs(margin):g}" if margin else "0"

    def do_final_status_list(self, status: str) -> str:
        if status not in ("alive", "dead", "seki"):
            raise _Refusal("syntax error")
        dead = dead_stones(self.game)
        # Area scoring does not tell seki from life, so such stones are listed as alive.
        listed = [
            chain for chain in chains(self.game) if status == ("dead" if dead.flat[chain[0]] else "alive")
        ]
        return "\n".join(" ".join(map(self.game.vertex, chain)) for chain in listed)

    def _allowance(self, game: Game) -> float | None:
        clock = self.clocks.get(game.to_play)
        return None if clock is None else clock.allowance(int((game.stones == 0).sum()))

    def _wind_clocks(self) -> None:
        self.clocks = {colour: replace(self.full_clock) for colour in (BLACK, WHITE) if self.full_clock}

    def _turn_of(self, colour: str) -> Game:
        if colour.lower() not in _COLOURS:
            raise _Refusal("syntax error")
        return self.game.with_turn(_COLOURS[colour.lower()])

    def _advance(self, game: Game) -> None:
        self.earlier.append(self.game)
        self.game = game

    def _start(self, game: Game) -> None:
        self.game, self.earlier = game, []
        self._wind_clocks()


def _whole_number(word: str) -> int:
    if not _NUMBER.fullmatch(word):
        raise _Refusal("syntax error")
    return int(word)


def _seconds(word: str) -> float:
    if not _SECONDS.fullmatch(word):
        raise _Refusal("syntax error")
    return max(float(word), 0.0)
