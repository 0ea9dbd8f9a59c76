"""Who owns each point: as the board stands, and when playouts have finished the game."""

import numpy as np
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.go.playouts.features import as_gains
from gym_lstd.go.playouts.odds import new_playout
from gym_lstd.go.playouts.policy import play_out
from gym_lstd.go.prior import shipped
from gym_lstd_envs.go import BLACK, Game
from gym_lstd_envs.go.board import N_POINTS, Boards, area_margin

_N_PLAYOUTS = 200


def chains(game: Game) -> list[list[int]]:
    """The actions of the stones of each chain."""
    heads = np.where(game.stones.ravel(), game.boards["head"][0, game.points[:-1]], 0)
    return [np.flatnonzero(heads == head).tolist() for head in dict.fromkeys(heads.tolist()) if head]


def dead_stones(game: Game) -> BoolArray:
    """The chains whose points playouts mostly give to the other side, with shape (size, size)."""
    shares = _mean_owners(game)
    shares *= np.where(game.stones.ravel() == BLACK, 1, -1)
    dead = np.zeros((game.size, game.size), dtype=np.bool_)
    for chain in chains(game):
        dead.flat[chain] = shares[chain].mean() < 0
    return dead


def current_owners(game: Game) -> NDArray[np.int8]:
    """1 for each point in Black's area as the board stands, -1 in White's and 0 in neither."""
    return _owners(game, game.boards).reshape(game.size, game.size)


def _owners(game: Game, boards: Boards) -> NDArray[np.int8]:
    owners = np.empty(N_POINTS, dtype=np.int8)
    area_margin(boards[0], owners)
    return owners[game.points[:-1]]


def _mean_owners(game: Game) -> FloatArray:
    playout = new_playout(as_gains(shipped().for_playouts()), np.random.default_rng(0))
    total = np.zeros(game.size**2)
    for _ in range(_N_PLAYOUTS):
        boards = game.boards.copy()
        play_out(boards[0], playout)
        total += _owners(game, boards)
    return total / _N_PLAYOUTS
