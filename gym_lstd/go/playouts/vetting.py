"""The checks that are too slow to make for every move of a playout: legality and self-atari."""

import numpy as np

from gym_lstd.go.playouts import features
from gym_lstd.go.playouts.odds import Playout, has_tag, scale
from gym_lstd.go.playouts.tactics import VETTED
from gym_lstd_envs.go.board import PASS, SIDES, Board, empty_sides, is_legal, n_liberties, other, self_atari
from gym_lstd_envs.go.compiling import as_int, called, inner

_LARGEST_SACRIFICE = 6


@inner
def _gives_atari(board: Board, point: int) -> bool:
    opponent = other(board.to_play)
    for step in SIDES:
        if board.colour[point + step] == opponent and n_liberties(board, point + step) == 2:
            return True
    return False


@inner
def _links(board: Board, stone: int, point: int) -> int:
    """How many stones of the mover are beside this one, once there is one on `point`."""
    count = 0
    for step in SIDES:
        count += (board.colour[np.uint64(stone + step)] == board.to_play) | (stone + step == point)
    return count


@inner
def _leaves_one_eye(board: Board, point: int, n_stones: int) -> bool:
    """Whether the chain that a move makes would, once captured, leave room for no more than one eye."""
    if not 3 < n_stones <= _LARGEST_SACRIFICE:
        return n_stones <= 3
    compactness = _links(board, point, point) ** 2
    first = second = third = 0
    for step in SIDES:
        stone, head = point + step, as_int(board.head[point + step])
        if board.colour[stone] == board.to_play and head != first and head != second and head != third:
            first, second, third = head, first, second
            for _ in range(board.n_stones[head]):
                compactness += _links(board, stone, point) ** 2
                stone = as_int(board.next_stone[stone])
    # The pyramid and the square, the cross and the bulky five, and the rabbity six.
    return compactness >= 12 if n_stones == 4 else compactness >= 20 if n_stones == 5 else compactness == 30


@called
def vet(board: Board, playout: Playout, point: int) -> float:
    """Scale a move's odds for being illegal or self-atari, once a turn, and return the factor.

    A sacrifice that cannot kill is ruled out, so that a seki stays one.
    """
    if point == PASS or empty_sides(board, point) >= 2 or has_tag(playout, point, VETTED):
        return 1.0
    feature, gain = features.RULED_OUT, 0.0
    if is_legal(board, point):
        n_stones, liberty = self_atari(board, point)
        if n_stones == 0 or not playout.uses_tags:
            return 1.0
        if _leaves_one_eye(board, point, n_stones):
            may_approach = is_legal(board, liberty) and self_atari(board, liberty)[0] == 0
            feature = (
                features.SELF_ATARI + ((n_stones - 1) * 2 + _gives_atari(board, point)) * 2 + may_approach
            )
            gain = playout.gains[feature]
    scale(board, playout, point, VETTED, feature, gain)
    return gain
