"""Local shape features of a move, from the mover's side and the same under rotation and reflection.

Each template turns a move into the index of one binary feature in its own range of N_FEATURES. Saved priors
hold those indices, so a new template goes at the end.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gym_lstd.go.ladders import can_be_caught, is_caught, touches_atari
from gym_lstd.go.playouts import features
from gym_lstd.go.playouts.odds import Playout, clear_tags
from gym_lstd.go.playouts.policy import begin
from gym_lstd.go.playouts.tactics import tag_moves
from gym_lstd.go.rings import UP_TO_SYMMETRY, mirrored, own_view, turned
from gym_lstd_envs.go.board import (
    AROUND,
    BOARD,
    EDGE,
    N_POINTS,
    PASS,
    SIDES,
    STRIDE,
    Board,
    copy_board,
    is_stone,
    liberties_after,
    n_liberties,
    other,
    play,
)
from gym_lstd_envs.go.compiling import as_int, called, inner

_TEMPLATES = {
    "3 x 3 centred on the move": 1 << 16,
    "3 x 3 with the move on a side or in a corner": 2 * 3 << 16,
    "3 x 3 centred on the move, with the last move in it": 2 << 16,
    "distances to the edges, by stage of the game and whether a stone is near": 4 * 2 * 25,
    "offset from the last move": 25,
    "offset from the move before it": 25,
    "a chain beside the move": 2 * 2 * 4 * 3 * 5,
    "the chain that the move makes": 5 * 3 * 3 * 2,
    "the liberties that either side would get there, and the weakest chain of each": 5 * 5 * 4 * 4,
    "a chain beside the move with one or two liberties, and what a ladder does to it": 2 * 2 * 3 * 3 * 5,
    "whether a ladder catches the chain that the move makes": 2 * 2 * 3 * 4 * 4,
    "the tactical features of playouts": features.N_TACTICS,
    "the distance to the edge, and to the nearest stone of each side": 5 * 10 * 10,
    "the weakest chain on a diagonal and beside the move, for each side": 4**4,
}
(
    _CENTRED,
    _OFF_CENTRE,
    _REPLY,
    _PLACE,
    _FROM_LAST,
    _FROM_BEFORE_LAST,
    _NEIGHBOUR,
    _CHAIN,
    _CONTEST,
    _LADDER,
    _OWN_LADDER,
    _TACTIC,
    _NEAREST,
    _WEAKEST,
    N_FEATURES,
) = np.cumsum([0, *_TEMPLATES.values()]).tolist()
MAX_ACTIVE = 32
UNUSED = N_FEATURES  # fills the places of features that a move does not have

# By rows and columns apart: 0 for the shortest distance, up to _FARTHEST for more than four points.
_OFFSETS = [(row, column) for row in range(-4, 5) for column in range(-4, 5) if 0 < row**2 + column**2 <= 16]
_RANKS = np.unique(np.square(_OFFSETS).sum(axis=1), return_inverse=True)[1]
_FARTHEST = int(_RANKS.max()) + 1
_RANK_AT = np.full((5, 5), _FARTHEST, dtype=np.uint8)
_RANK_AT[tuple(np.abs(_OFFSETS).T)] = _RANKS


Survey: TypeAlias = Any  # a record of dtype _SURVEY: what the moves of one position share, and their features
_SURVEY = np.dtype(
    [
        ("after", BOARD),  # a move
        ("trial", BOARD),  # of a ladder
        ("active", np.uint32, (N_POINTS, MAX_ACTIVE)),
        ("liberties", np.uint8, N_POINTS),  # by head of a chain, up to 4
        ("catchable", np.uint8, N_POINTS),  # by head of a chain
        ("nearest", np.uint8, (3, N_POINTS)),  # by colour: the rank of the distance to a stone
    ],
    align=True,
)


def new_survey() -> Survey:
    return np.zeros(1, dtype=_SURVEY)[0]


@inner
def _seen_from(ring: int, place: int) -> int:
    """The ring read from one of its places, clockwise or not, whichever gives the smaller number."""
    ring = turned(ring, place)
    return min(ring, mirrored(ring))


@inner
def _pair(a: int, b: int) -> int:
    """Two distances, capped at 4, in either order."""
    return min(a, b, 4) * 5 + min(max(a, b), 4)


@inner
def _offset(point: int, origin: int) -> int:
    if origin == PASS:
        return 0
    return _pair(abs(point // STRIDE - origin // STRIDE), abs(point % STRIDE - origin % STRIDE))


@inner
def _touches(board: Board, point: int, head: int) -> bool:
    touching = board.head[point] == head
    for step in SIDES:
        touching |= board.head[point + step] == head
    return bool(touching & (point != PASS))


@inner
def _survey(board: Board, survey: Survey) -> None:
    survey.nearest[:] = _FARTHEST
    for stone in range(STRIDE, (board.size + 1) * STRIDE):
        colour = as_int(board.colour[stone])
        if not is_stone(colour):
            continue
        if board.head[stone] == stone:
            survey.liberties[stone] = min(n_liberties(board, stone), 4)
            is_weak = survey.liberties[stone] <= 2
            survey.catchable[stone] = is_weak and can_be_caught(board, stone, survey.trial)
        row, column = stone // STRIDE - 1, stone % STRIDE - 1
        for down in range(max(-4, -row), min(5, board.size - row)):
            for right in range(max(-4, -column), min(5, board.size - column)):
                point = np.uint64(stone + down * STRIDE + right)
                rank = _RANK_AT[np.uint64(abs(down)), np.uint64(abs(right))]
                survey.nearest[np.uint64(colour), point] = min(survey.nearest[np.uint64(colour), point], rank)


@inner
def _list_windows(board: Board, point: int, active: NDArray[np.uint32]) -> int:
    ring = own_view(as_int(board.ring[point]), board.to_play)
    active[0] = _CENTRED + UP_TO_SYMMETRY[np.uint64(ring)]
    count = 1
    for place in range(8):
        centre = point - AROUND[place]
        if board.colour[centre] == EDGE:
            continue
        kind = 3 * (place & 1) + own_view(as_int(board.colour[centre]), board.to_play)
        window = _seen_from(own_view(as_int(board.ring[centre]), board.to_play), place)
        active[count] = _OFF_CENTRE + (kind << 16) + window
        count += 1
        if centre == board.last:
            active[count] = _REPLY + ((place & 1) << 16) + _seen_from(ring, place ^ 4)
            count += 1
    return count


@inner
def _list_places(board: Board, survey: Survey, point: int, active: NDArray[np.uint32]) -> int:
    ring, size = as_int(board.ring[point]), board.size
    row, column = point // STRIDE - 1, point % STRIDE - 1
    row, column = min(row, size - 1 - row), min(column, size - 1 - column)
    stage = 4 * (board.n_empty - 1) // size**2 * 2 + ((ring ^ ring >> 1) & 0x5555 > 0)
    active[0] = _PLACE + 25 * stage + _pair(row, column)
    active[1] = _FROM_LAST + _offset(point, board.last)
    active[2] = _FROM_BEFORE_LAST + _offset(point, board.before_last)
    own, opposing = survey.nearest[board.to_play, point], survey.nearest[other(board.to_play), point]
    active[3] = _NEAREST + (min(row, column, 4) * 10 + own) * 10 + opposing
    weakest = 0xFF  # two bits for each colour, beside the move and on a diagonal
    for place in range(8):
        stone = point + AROUND[place]
        if is_stone(board.colour[stone]):
            shift = 4 * (place & 1) + 2 * (board.colour[stone] == board.to_play)
            had = min(weakest >> shift & 3, survey.liberties[board.head[stone]] - 1)
            weakest = weakest & ~(3 << shift) | had << shift
    active[4] = _WEAKEST + weakest
    return 5


@inner
def _list_chains(board: Board, survey: Survey, point: int, active: NDArray[np.uint32]) -> int:
    liberties = min(liberties_after(board, point, board.to_play), 4)
    count, n_stones, n_captured, rescues = 0, 1, 0, False
    first = second = third = 0
    weakest_own = weakest_opposing = 4
    for step in SIDES:
        stone = point + step
        colour, head = board.colour[stone], board.head[stone]
        if not is_stone(colour) or (head == first) | (head == second) | (head == third):
            continue
        first, second, third = head, first, second
        own, had, size = colour == board.to_play, survey.liberties[head], min(board.n_stones[head], 3) - 1
        kind = (2 * own + _touches(board, board.last, head)) * 4 + had - 1
        active[count] = _NEIGHBOUR + (kind * 3 + size) * 5 + liberties
        count += 1
        if had <= 2:
            fate = as_int(survey.catchable[head])
            if fate and had == 2 and not own:
                fate += is_caught(board, stone, point, survey.trial)
            active[count] = _LADDER + (((2 * own + had - 1) * 3 + fate) * 3 + size) * 5 + liberties
            count += 1
        if own:
            n_stones += board.n_stones[head]
            weakest_own = min(weakest_own, had)
        else:
            weakest_opposing = min(weakest_opposing, had)
            if had == 1:
                n_captured += board.n_stones[head]
                rescues |= touches_atari(board, stone)
    size, weakest = min(n_stones, 3) - 1, (weakest_own - 1) * 4 + weakest_opposing - 1
    active[count] = _CHAIN + ((liberties * 3 + size) * 3 + min(n_captured, 2)) * 2 + rescues
    denied = min(liberties_after(board, point, other(board.to_play)), 4)
    active[count + 1] = _CONTEST + (liberties * 5 + denied) * 16 + weakest
    if liberties > 2:
        return count + 2
    copy_board(survey.after, board)
    play(survey.after, point)
    fate = 2 * (liberties == 2) + can_be_caught(survey.after, point, survey.trial)
    active[count + 2] = _OWN_LADDER + (fate * 3 + size) * 16 + weakest
    return count + 3


@called
def list_shapes(board: Board, points: NDArray[np.int64], playout: Playout, survey: Survey) -> None:
    """Write the features of each of these legal moves to a row of `survey.active`, followed by UNUSED."""
    _survey(board, survey)
    begin(board, playout)
    tag_moves(board, playout)
    for row in range(len(points)):
        point, active = points[row], survey.active[row]
        count = _list_windows(board, point, active)
        count += _list_places(board, survey, point, active[count:])
        count += _list_chains(board, survey, point, active[count:])
        for index in range(playout.n_tags if playout.tag_kinds[point] > 1 else 0):
            tactic = playout.tag_features[index] - features.CAPTURE
            if playout.tag_points[index] == point and tactic >= 0 and count < MAX_ACTIVE:
                active[count] = _TACTIC + tactic
                count += 1
        active[count:] = UNUSED
    clear_tags(board, playout)
