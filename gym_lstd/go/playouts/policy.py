"""Playing a game out: `begin`, and then `tag_moves`, `draw` and `advance` at every turn."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gym_lstd.go.playouts import features
from gym_lstd.go.playouts.odds import (
    MOVES_PER_POINT,
    Playout,
    clear_tags,
    close,
    draw_point,
    random_share,
    refresh,
    reset_odds,
)
from gym_lstd.go.playouts.tactics import note_atari, tag_moves
from gym_lstd.go.playouts.vetting import vet
from gym_lstd.go.rings import IS_EYE, own_view
from gym_lstd_envs.go.board import AROUND, BLACK, PASS, STRIDE, Board, in_atari, is_legal, play
from gym_lstd_envs.go.compiling import as_int, called, inner


@inner
def is_candidate(board: Board, point: int) -> bool:
    """Whether an empty point is legal and not an eye of the side to play."""
    return not IS_EYE[own_view(as_int(board.ring[point]), board.to_play)] and is_legal(board, point)


@called
def begin(board: Board, playout: Playout) -> None:
    playout.n_moves = playout.n_ataris = 0
    reset_odds(board, playout)
    for stone in range(STRIDE, (board.size + 1) * STRIDE):
        if board.head[stone] == stone and in_atari(board, stone):
            note_atari(board, playout, stone)


@inner
def goes_on(board: Board, playout: Playout) -> bool:
    return bool(board.passes < 2 and playout.n_moves < MOVES_PER_POINT * board.size**2)


@called
def draw(board: Board, playout: Playout) -> int:
    """A move from the softmax. To keep a draw with the chance that `vet` gives is exact, and quick."""
    while True:
        point = draw_point(board, playout)
        chance = vet(board, playout, point)
        if chance == 1 or random_share(playout) < chance:
            return point


@called
def advance(board: Board, playout: Playout, point: int) -> None:
    """Make a move, and record it."""
    clear_tags(board, playout)
    playout.moves[playout.n_moves], playout.movers[playout.n_moves] = point, board.to_play - BLACK
    n_empty = board.n_empty - 1
    play(board, point)
    if point == PASS:
        return
    playout.n_moves += np.uint64(1)
    close(playout, point)
    # Captured stones join the end of the empty points.
    for place in range(n_empty - 1, board.n_empty):
        changed = point if place < n_empty else as_int(board.empties[place])
        refresh(board, playout, changed)
        for step in range(8):
            refresh(board, playout, changed + AROUND[step])


@njit(cache=True, error_model="numpy")
def play_out(board: Board, playout: Playout) -> None:
    """Play until both sides pass, and record the moves in `playout`."""
    board.passes = 0
    begin(board, playout)
    while goes_on(board, playout):
        if playout.uses_tags:
            tag_moves(board, playout)
        advance(board, playout, draw(board, playout))


@called
def list_features(board: Board, playout: Playout, point: int, found: NDArray[np.int32]) -> int:
    """Write the features of a legal move to `found`, after `tag_moves`, and return how many they are."""
    if point == PASS:
        found[0] = features.PASSING
        return 1
    vet(board, playout, point)
    found[0], count = features.SHAPE + own_view(as_int(board.ring[point]), board.to_play), 1
    for index in range(playout.n_tags):
        if playout.tag_points[index] == point:
            found[count] = playout.tag_features[index]
            count += 1
    return count
