"""The compiled Go board: stones, chains, captures, simple ko and area counting.

A board is one NumPy record, so compiled code copies it in one go. Every size lies in
the same grid with a border of EDGE points, which makes the steps to a point's neighbours constants.

Each chain keeps its pseudo-liberties (one per stone next to an empty point) as a count, a sum and a
sum of squares, packed into one integer. They are all the same point exactly when
count * squares == sum ** 2, which tests for atari, and names the last liberty, in constant time. For other
counts it keeps its halo, a bit for each point beside it, whose liberties are those that are empty.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gym_lstd_envs.go.compiling import called, copy_bytes, inner, n_bits

Board: TypeAlias = Any  # a record of dtype BOARD
Boards: TypeAlias = NDArray[np.void]

EMPTY, BLACK, WHITE, EDGE = 0, 1, 2, 3
MAX_SIZE = 19
STRIDE = MAX_SIZE + 1
N_POINTS = (MAX_SIZE + 2) * STRIDE + 1
PASS = 0  # a border point, so it also stands for "no point"

SIDES = (-STRIDE, 1, STRIDE, -1)
HERE_AND_SIDES = (0, *SIDES)
# Clockwise from north: sides have the even places, so a quarter turn rotates a ring by four bits.
AROUND = (-STRIDE, 1 - STRIDE, 1, 1 + STRIDE, STRIDE, STRIDE - 1, -1, -1 - STRIDE)

_N_WORDS = N_POINTS // 64 + 1

BOARD = np.dtype(
    [
        ("liberties", np.int64, N_POINTS),  # packed, at each chain's head
        ("ring", np.uint16, N_POINTS),  # the eight colours AROUND a point, two bits each
        ("head", np.uint16, N_POINTS),
        ("next_stone", np.uint16, N_POINTS),  # a chain is a circular list
        ("n_stones", np.uint16, N_POINTS),  # at each chain's head
        ("empties", np.uint16, N_POINTS),
        ("place_in_empties", np.uint16, N_POINTS),
        ("colour", np.uint8, N_POINTS),
        ("n_empty", np.int64),
        ("size", np.int64),
        ("to_play", np.int64),
        ("ko", np.int64),
        ("last", np.int64),
        ("before_last", np.int64),
        ("passes", np.int64),  # in a row
        ("key", np.int64),  # Zobrist hash of the stones
        ("n_words", np.int64),  # of bits, for this size
        ("empty_bits", np.uint64, _N_WORDS),
        ("halo", np.uint64, (_N_WORDS, N_POINTS)),  # at each chain's head
    ],
    align=True,
)

_HALO_OFFSET = BOARD.itemsize - BOARD["halo"].itemsize
_POINTS = np.arange(N_POINTS, dtype=np.int64)
_AS_LIBERTY = 1 + (_POINTS << 11) + (_POINTS**2 << 31)
_BIT = np.where(
    np.arange(_N_WORDS)[:, None] == _POINTS // 64, np.uint64(1) << (_POINTS % 64).astype(np.uint64), 0
)
_SIDE_BITS = np.bitwise_or.reduce([np.roll(_BIT, step, axis=1) for step in SIDES])
_KEYS = np.random.default_rng(0).integers(2**63, size=(3, N_POINTS))


def grid_points(size: int) -> NDArray[np.int64]:
    """The point of each action: row by row from the top left, then PASS."""
    rows, columns = np.divmod(np.arange(size * size), size)
    return np.append((rows + 1) * STRIDE + columns + 1, PASS)


def empty_board(size: int) -> Boards:
    """An array of one empty board, with Black to play."""
    boards = np.zeros(1, dtype=BOARD)
    board, points = boards[0], grid_points(size)[:-1]
    board["colour"] = EDGE
    board["colour"][points] = EMPTY
    for place, step in enumerate(AROUND):
        board["ring"][points] += board["colour"][points + step].astype(np.uint16) << 2 * place
    board["empties"][: len(points)] = points
    board["place_in_empties"][points] = np.arange(len(points))
    board["n_empty"], board["size"], board["to_play"] = len(points), size, BLACK
    board["n_words"] = points[-1] // 64 + 1
    board["empty_bits"] = np.bitwise_or.reduce(_BIT[:, points], axis=1)
    return boards


def board_with(stones: NDArray[Any]) -> Boards:
    """An array of one board that holds this legal (size, size) position, with Black to play."""
    boards, points = empty_board(len(stones)), grid_points(len(stones))
    for action in np.flatnonzero(stones):
        boards["to_play"] = stones.flat[action]
        play(boards[0], points[action])
    boards["to_play"], boards["last"], boards["before_last"] = BLACK, PASS, PASS
    return boards


@inner
def copy_board(target: Board, source: Board) -> None:
    """Copy all but the words of the halos that this size leaves unused, which are most of a small board."""
    copy_bytes(target, source, _HALO_OFFSET + source.n_words * 8 * N_POINTS)  # type: ignore[call-arg]


@inner
def other(colour: int) -> int:
    return BLACK + WHITE - colour


@inner
def is_stone(colour: int) -> bool:
    return (colour == BLACK) | (colour == WHITE)


@inner
def _at_most_one(liberties: int) -> bool:
    total = (liberties >> 11) & 0xFFFFF
    return (liberties & 0x7FF) * (liberties >> 31) == total * total


@inner
def _only(liberties: int) -> int:
    return ((liberties >> 11) & 0xFFFFF) // max(liberties & 0x7FF, 1)


@inner
def in_atari(board: Board, stone: int) -> bool:
    return _at_most_one(board.liberties[board.head[stone]])


@inner
def last_liberty(board: Board, stone: int) -> int:
    """The liberty of a chain that is in atari."""
    return _only(board.liberties[board.head[stone]])


@inner
def empty_sides(board: Board, point: int) -> int:
    ring = board.ring[point]
    empty = ~(ring | ring >> 1) & 0x1111
    return int((empty * 0x1111) >> 12 & 7)


@inner
def is_legal(board: Board, point: int) -> bool:
    """Whether the side to play may take an empty point, by the rules on suicide and simple ko."""
    if empty_sides(board, point):
        return True
    if point == board.ko:
        return False
    for step in SIDES:
        colour = board.colour[point + step]
        if colour != EDGE and (colour == board.to_play) != in_atari(board, point + step):
            return True
    return False


@inner
def self_atari(board: Board, point: int) -> tuple[int, int]:
    """The size and liberty of the chain that a move would put in atari, or zeros. A capture is not one."""
    if empty_sides(board, point) >= 2:
        return 0, PASS
    liberties, n_stones = 0, 1
    first = second = third = 0
    for step in SIDES:
        side = point + step
        colour = board.colour[side]
        if colour == EMPTY:
            liberties += _AS_LIBERTY[side]
        elif colour == board.to_play:
            liberties -= _AS_LIBERTY[point]
            head = board.head[side]
            if (head != first) & (head != second) & (head != third):
                first, second, third = head, first, second
                liberties += board.liberties[head]
                n_stones += board.n_stones[head]
        elif colour != EDGE and in_atari(board, side):
            return 0, PASS
    return (n_stones, _only(liberties)) if _at_most_one(liberties) else (0, PASS)


@inner
def n_liberties(board: Board, stone: int) -> int:
    head, count = board.head[np.uint64(stone)], 0
    for word in range(board.n_words):
        count += n_bits(board.halo[word, head] & board.empty_bits[word])
    return count


@inner
def list_liberties(board: Board, stone: int) -> int:
    """The liberties of a chain that has three at most, 16 bits each."""
    head, found = board.head[np.uint64(stone)], 0
    for word in range(board.n_words):
        bits = board.halo[word, head] & board.empty_bits[word]
        while bits:
            below = bits - np.uint64(1)
            found = found << 16 | 64 * word + n_bits(below & ~bits)
            bits &= below
    return found


@inner
def _head_if(board: Board, point: int, colour: int) -> Any:
    """The head of a chain of this colour at the point, or else 0, whose halo is empty."""
    return np.uint64(board.head[np.uint64(point)] * (board.colour[np.uint64(point)] == colour))


@called
def liberties_after(board: Board, point: int, colour: int) -> int:
    """The liberties that a stone of this colour would have on an empty point, less any that it would free."""
    north, south = _head_if(board, point - STRIDE, colour), _head_if(board, point + STRIDE, colour)
    west, east = _head_if(board, point - 1, colour), _head_if(board, point + 1, colour)
    place, count = np.uint64(point), 0
    for word in range(board.n_words):
        bits = (
            board.halo[word, north]
            | board.halo[word, south]
            | board.halo[word, west]
            | board.halo[word, east]
        )
        count += n_bits((bits | _SIDE_BITS[word, place]) & ~_BIT[word, place] & board.empty_bits[word])
    return count


@inner
def _paint(board: Board, point: int, colour: int) -> None:
    """Put a stone of this colour on an empty point, or take it off again."""
    board.colour[point] ^= colour
    board.key ^= _KEYS[colour, point]
    board.empty_bits[point >> 6] ^= _BIT[point >> 6, point]
    for place in range(8):
        board.ring[np.uint64(point - AROUND[place])] ^= colour << 2 * place


@inner
def _remove_chain(board: Board, head: int) -> None:
    stone, colour = head, board.colour[head]
    for _ in range(board.n_stones[head]):
        _paint(board, stone, colour)
        board.head[stone] = 0
        board.empties[board.n_empty] = stone
        board.place_in_empties[stone] = board.n_empty
        board.n_empty += 1
        for step in SIDES:
            board.liberties[board.head[stone + step]] += _AS_LIBERTY[stone]
        stone = board.next_stone[stone]


@inner
def _join(board: Board, kept: int, joined: int) -> None:
    if board.n_stones[kept] < board.n_stones[joined]:
        kept, joined = joined, kept
    stone = joined
    for _ in range(board.n_stones[joined]):
        board.head[stone] = kept
        stone = board.next_stone[stone]
    board.next_stone[kept], board.next_stone[joined] = board.next_stone[joined], board.next_stone[kept]
    board.n_stones[kept] += board.n_stones[joined]
    board.liberties[kept] += board.liberties[joined]
    for word in range(board.n_words):
        board.halo[word, kept] |= board.halo[word, joined]


@njit(cache=True)
def play(board: Board, point: int) -> None:
    """Make a legal move, or PASS, for the side to play."""
    colour = board.to_play
    board.to_play = other(colour)
    board.before_last, board.last, board.ko = board.last, point, PASS
    if point == PASS:
        board.passes += 1
        return
    board.passes = 0
    _paint(board, point, colour)
    board.n_empty -= 1
    moved, place = board.empties[board.n_empty], board.place_in_empties[point]
    board.empties[place], board.place_in_empties[moved] = moved, place

    # Points without a stone have head 0, whose liberties nothing reads: that saves a branch.
    liberties = 0
    for step in SIDES:
        side = np.uint64(point + step)
        liberties += _AS_LIBERTY[side] * (board.colour[side] == EMPTY)
        board.liberties[board.head[side]] -= _AS_LIBERTY[point]
    board.head[point] = board.next_stone[point] = point
    board.n_stones[point], board.liberties[point] = 1, liberties
    for word in range(board.n_words):
        board.halo[word, point] = _SIDE_BITS[word, point]

    n_empty = board.n_empty
    for step in SIDES:
        side = np.uint64(point + step)
        head = board.head[side]
        if (board.colour[side] == colour) & (head != board.head[point]):
            _join(board, board.head[point], head)
        elif (board.colour[side] == other(colour)) & (board.liberties[head] == 0):
            _remove_chain(board, head)
    if board.n_empty == n_empty + 1 and board.n_stones[board.head[point]] == 1 and in_atari(board, point):
        board.ko = board.empties[n_empty]


@njit(cache=True)
def area_margin(board: Board, owner: NDArray[np.int8]) -> int:
    """Black's area less White's. `owner` receives 1 for each point of Black's, -1 of White's, and else 0."""
    # Until the last loop it holds the colours that reach each point, as two bits.
    for point in range(N_POINTS):
        owner[point] = board.colour[point] % EDGE
    spreading = True
    while spreading:
        spreading = False
        for place in range(board.n_empty):
            point = board.empties[place]
            reach = owner[point - STRIDE] | owner[point - 1] | owner[point + 1] | owner[point + STRIDE]
            spreading |= reach != owner[point]
            owner[point] = reach
    margin = 0
    for point in range(N_POINTS):
        owner[point] = (owner[point] == BLACK) - (owner[point] == WHITE)
        margin += owner[point]
    return margin


@njit(cache=True)
def mark_legal(boards: Boards, points: NDArray[np.int64], keys: NDArray[np.int64], legal: Any) -> None:
    """Mark which of `points` are legal moves that lead to no position whose key is in `keys`."""
    board, after = boards[0], np.empty_like(boards)
    for index in range(len(points)):
        point = points[index]
        legal[index] = point == PASS
        if board.colour[point] == EMPTY and is_legal(board, point):
            copy_board(after[0], board)
            play(after[0], point)
            legal[index] = True
            for key in keys:
                legal[index] &= key != after[0].key
