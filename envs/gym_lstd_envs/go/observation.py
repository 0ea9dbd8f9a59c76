"""A position as planes of numbers, from the side of the player to move, and back."""

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike, NDArray

from gym_lstd.checks import BoolArray, as_numbers
from gym_lstd.errors import InvalidInputError
from gym_lstd_envs.go.board import BLACK, WHITE, board_with
from gym_lstd_envs.go.game import Game

OWN, OPPONENT, LEGAL, LAST, BEFORE_LAST, PASSED, KOMI = range(7)
_N_PLANES = 7


def observation_space(game: Game) -> Box:
    bound = np.float32(max(1, abs(game.komi) / game.size**2))
    low, high = np.zeros((2, game.size, game.size, _N_PLANES), dtype=np.float32)
    high[:] = 1
    low[..., KOMI], high[..., KOMI] = -bound, bound
    return Box(low, high)


def observe(game: Game, colour: int) -> NDArray[np.float32]:
    """The game as `colour` sees it."""
    board, points, stones = game.boards[0], game.points[:-1], game.stones.ravel()
    planes = np.empty((game.size**2, _N_PLANES), dtype=np.float32)
    planes[:, OWN], planes[:, OPPONENT] = stones == colour, stones == BLACK + WHITE - colour
    planes[:, LEGAL] = game.legal_actions()[:-1]
    planes[:, LAST], planes[:, BEFORE_LAST] = points == board["last"], points == board["before_last"]
    planes[:, PASSED] = board["passes"] > 0
    planes[:, KOMI] = (game.komi if colour == WHITE else -game.komi) / game.size**2
    return planes.reshape(game.size, game.size, _N_PLANES)


def rebuild(observation: ArrayLike) -> tuple[Game, BoolArray]:
    """The observed position, with the mover as Black, and its legal actions. The history is lost."""
    planes = as_numbers(observation, "The observation")
    if planes.ndim != 3 or planes.shape[1:] != (len(planes), _N_PLANES):
        raise InvalidInputError(
            f"The observation has shape {planes.shape}, but (size, size, {_N_PLANES}) is needed. "
            "Pass Go-v0's observations as they come."
        )
    size = len(planes)
    game = Game(size, round(-float(planes[0, 0, KOMI]) * size**2, 3))
    own, opponent, legal, last, before_last, passed, _ = planes.reshape(size**2, _N_PLANES).T > 0
    game.boards = board_with(np.where(own, BLACK, WHITE * opponent).reshape(size, size))
    game.boards["passes"] = passed[0]
    game.boards["last"] = game.points[np.append(last, True).argmax()]
    game.boards["before_last"] = game.points[np.append(before_last, True).argmax()]
    return game, np.append(legal, True)
