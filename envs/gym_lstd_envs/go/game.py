"""A game of Go under the Tromp-Taylor rules, except that suicide is forbidden."""

import numbers
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gym_lstd.checks import BoolArray, as_count, as_numbers
from gym_lstd.errors import InvalidInputError
from gym_lstd_envs.go.board import (
    BLACK,
    EMPTY,
    MAX_SIZE,
    N_POINTS,
    PASS,
    WHITE,
    area_margin,
    board_with,
    empty_board,
    grid_points,
    mark_legal,
    play,
)

COLUMNS = "ABCDEFGHJKLMNOPQRST"  # Go boards have no column I


class Game:
    """A position and its history: captures, no suicide, positional superko, area scoring.

    Action `row * size + column` places a stone, with row 0 at the top, and action `size * size` passes.
    Colours are BLACK (1) and WHITE (2).
    """

    def __init__(self, size: int = 9, komi: float = 7.5) -> None:
        self.size = as_count(size, "size", minimum=2, maximum=MAX_SIZE)
        self._komi: float
        self.komi = komi
        self.pass_action = self.size**2
        self.points = grid_points(self.size)
        self.boards = empty_board(self.size)
        self.moves: list[tuple[int, int]] = []  # (colour, action)
        self._keys = np.zeros(1, dtype=np.int64)

    @property
    def komi(self) -> float:
        """The points added to White's area."""
        return self._komi

    @komi.setter
    def komi(self, komi: float) -> None:
        if not isinstance(komi, numbers.Real) or not abs(float(komi)) <= 1000:
            raise InvalidInputError(f"komi is {komi!r}. Pass a number from -1000 to 1000, such as 7.5.")
        self._komi = float(komi)

    @property
    def to_play(self) -> int:
        return int(self.boards["to_play"][0])

    @property
    def over(self) -> bool:
        """Whether the last two moves were passes."""
        return bool(self.boards["passes"][0] >= 2)

    @property
    def stones(self) -> NDArray[np.uint8]:
        """The colour of each point, 0 where empty, with shape (size, size)."""
        stones: NDArray[np.uint8] = self.boards["colour"][0, self.points[:-1]]
        return stones.reshape(self.size, self.size)

    def with_turn(self, colour: int) -> Self:
        """A copy in which `colour` moves next, for handicap stones and set-up positions."""
        if colour not in (BLACK, WHITE):
            raise InvalidInputError(f"colour is {colour!r}. Pass BLACK (1) or WHITE (2).")
        game = object.__new__(type(self))
        game.__dict__.update(self.__dict__, boards=self.boards.copy(), moves=self.moves.copy())
        if colour != self.to_play:
            game.boards["to_play"], game.boards["ko"], game.boards["passes"] = colour, PASS, 0
        return game

    def with_stones(self, stones: ArrayLike) -> Self:
        """A new game with this komi, and the colour of each point as in `stones`. Black moves next."""
        game, colours = type(self)(self.size, self.komi), as_numbers(stones, "stones")
        if colours.shape != (self.size, self.size) or not np.isin(colours, (EMPTY, BLACK, WHITE)).all():
            raise InvalidInputError(
                f"stones is not a board. Pass {self.size} rows, each of {self.size} colours: "
                "0, BLACK (1) or WHITE (2)."
            )
        game.boards = board_with(colours)
        game._keys = game.boards["key"].copy()
        board = game.boards[0]
        breathes = board["liberties"][board["head"][game.points[:-1]]] != 0
        if (game.stones != colours).any() or not breathes[colours.ravel() != EMPTY].all():
            raise InvalidInputError("A chain in stones has no liberty. Remove it, or a stone beside it.")
        return game

    def legal_actions(self) -> BoolArray:
        """Which of the size * size + 1 actions are legal. Passing always is."""
        return self._legal(self.points)

    def _legal(self, points: NDArray[np.int64]) -> BoolArray:
        legal = np.empty(len(points), dtype=np.bool_)
        mark_legal(self.boards, points, self._keys, legal)
        return legal

    def play(self, action: int) -> None:
        """Make a move for the side to play. An illegal one raises InvalidInputError and changes nothing."""
        action = as_count(action, "action", minimum=0, maximum=self.pass_action)
        if not self._legal(self.points[action : action + 1])[0]:
            raise InvalidInputError(
                f"{self.vertex(action)} is illegal: the point is taken, or the move is suicide or repeats "
                "a position. Choose among legal_actions()."
            )
        self.moves.append((self.to_play, action))
        play(self.boards[0], self.points[action])
        self._keys = np.append(self._keys, self.boards["key"])

    def score(self, dead: BoolArray | None = None) -> float:
        """Black's area less White's and the komi. Stones count as alive, unless marked in `dead`."""
        boards = self.boards if dead is None else board_with(np.where(dead, 0, self.stones))
        return float(area_margin(boards[0], np.empty(N_POINTS, dtype=np.int8))) - self.komi

    def vertex(self, action: int) -> str:
        """The usual name of an action, such as "E5" or "pass". A1 is at the bottom left."""
        row, column = divmod(int(action), self.size)
        return "pass" if action == self.pass_action else f"{COLUMNS[column]}{self.size - row}"

    def action(self, vertex: object) -> int:
        """The action with this name, in either case."""
        actions = {self.vertex(action).lower(): action for action in range(self.pass_action + 1)}
        if str(vertex).lower() not in actions:
            raise InvalidInputError(
                f"{vertex!r} is not on the board. Pass a vertex from A1 to {self.vertex(self.size - 1)}, "
                "or 'pass'."
            )
        return actions[str(vertex).lower()]

    def __str__(self) -> str:
        letters = "   " + " ".join(COLUMNS[: self.size])
        rows = [
            f"{self.size - row:2} " + " ".join(".XO"[colour] for colour in colours)
            for row, colours in enumerate(self.stones)
        ]
        return "\n".join([*rows, letters])
