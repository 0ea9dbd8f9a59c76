"""Tags for the moves that matter to chains short of liberties, mostly those near the last move."""

import numpy as np

from gym_lstd.go.playouts import features
from gym_lstd.go.playouts.odds import Playout, scale, tag
from gym_lstd.go.rings import N_RINGS, own_view, turned
from gym_lstd_envs.go.board import (
    AROUND,
    EMPTY,
    HERE_AND_SIDES,
    PASS,
    SIDES,
    Board,
    empty_sides,
    in_atari,
    is_stone,
    last_liberty,
    liberties_after,
    list_liberties,
    n_liberties,
    other,
)
from gym_lstd_envs.go.compiling import as_int, called, inner

# A move has at most one tag of each kind.
_REPLY, _CAPTURE, _ESCAPE, _RESCUE, _ATTACK, _EXTEND, _COUNTER, _VITAL, VETTED = range(9)
# A long loop over a tuple is not unrolled, and jumps to fetch each item.
_HERE_AND_SIDES, _SIDES = np.array(HERE_AND_SIDES), np.array(SIDES)
_LARGEST_EYE_SPACE = 6  # a larger one lives wherever the opponent plays


@inner
def _size_class(board: Board, stone: int) -> int:
    n_stones = board.n_stones[board.head[stone]]
    return int((n_stones > 1) + (n_stones > 2) + (n_stones > 5))


@inner
def _room(board: Board, point: int, colour: int) -> int:
    """0, 1 or 2, where a stone here would have up to one liberty, two, or more."""
    return min(max(liberties_after(board, point, colour), 1), 3) - 1


@called
def note_atari(board: Board, playout: Playout, stone: int) -> None:
    """Remember a chain that is in atari."""
    for index in range(playout.n_ataris):
        if board.head[playout.ataris[index]] == board.head[stone]:
            return
    if playout.n_ataris < len(playout.ataris):
        playout.ataris[playout.n_ataris] = stone
        playout.n_ataris += np.uint64(1)


@inner
def _tag_atari(board: Board, playout: Playout, stone: int, is_new: int) -> None:
    liberty, size = last_liberty(board, stone), _size_class(board, stone)
    if board.colour[stone] == board.to_play:
        room = _room(board, liberty, board.to_play) if is_new else min(empty_sides(board, liberty), 2)
        tag(board, playout, liberty, _ESCAPE, features.ESCAPE + (is_new * 3 + room) * 4 + size)
    else:
        could_run = _room(board, liberty, other(board.to_play)) if is_new else empty_sides(board, liberty)
        tag(board, playout, liberty, _CAPTURE, features.CAPTURE + (is_new * 2 + (could_run > 0)) * 4 + size)


@inner
def _tag_old_ataris(board: Board, playout: Playout) -> None:
    n_kept = 0
    for index in range(playout.n_ataris):
        stone = playout.ataris[index]
        if board.colour[stone] != EMPTY and in_atari(board, stone):
            playout.ataris[n_kept] = stone
            n_kept += 1
            _tag_atari(board, playout, stone, 0)
    playout.n_ataris = n_kept


@inner
def _tag_attacks(board: Board, playout: Playout, liberties: int) -> None:
    """The two ataris on the chain of the last move."""
    first, second = liberties & 0xFFFF, liberties >> 16
    here, there = _room(board, first, other(board.to_play)), _room(board, second, other(board.to_play))
    feature = features.ATTACK + (_size_class(board, board.last) > 0)
    tag(board, playout, first, _ATTACK, feature + (here * 3 + there) * 2)
    tag(board, playout, second, _ATTACK, feature + (there * 3 + here) * 2)


@inner
def _tag_extensions(board: Board, playout: Playout, stone: int, count: int, liberties: int) -> None:
    for _ in range(count):
        point, liberties = liberties & 0xFFFF, liberties >> 16
        after = min(max(liberties_after(board, point, board.to_play), 2), 4)
        feature = features.EXTEND + ((count - 2) * 3 + after - 2) * 2 + (_size_class(board, stone) > 0)
        tag(board, playout, point, _EXTEND, feature)


@inner
def _tag_counterattacks(board: Board, playout: Playout, stone: int, count: int) -> None:
    """Moves against the neighbours of a chain that has `count` liberties, where they have no more."""
    opponent, size = other(board.to_play), _size_class(board, stone)
    first = second = third = 0
    for _ in range(board.n_stones[board.head[stone]]):
        for step in _SIDES:
            side = np.uint64(stone + step)
            head = as_int(board.head[side])
            if (board.colour[side] != opponent) | (head == first) | (head == second) | (head == third):
                continue
            first, second, third = head, first, second
            theirs = n_liberties(board, head)
            if theirs == 1:
                feature = features.RESCUE + (count - 1) * 4 + size
                tag(board, playout, last_liberty(board, head), _RESCUE, feature)
            elif size and theirs <= count:
                liberties = list_liberties(board, head)
                for _ in range(theirs):
                    point, liberties = liberties & 0xFFFF, liberties >> 16
                    gains = liberties_after(board, point, opponent) > theirs
                    feature = features.COUNTER + ((count - 2) * 2 + theirs - 2) * 2 + gains
                    tag(board, playout, point, _COUNTER, feature)
        stone = as_int(board.next_stone[stone])


@inner
def _tag_chain(board: Board, playout: Playout, stone: int) -> None:
    """The moves that matter to the chain of the last move, or to one of the mover's beside it."""
    own, count = board.colour[stone] == board.to_play, n_liberties(board, stone)
    if count > 2 + (own & (_size_class(board, stone) > 0)):
        return
    if count == 1:
        note_atari(board, playout, stone)
        _tag_atari(board, playout, stone, 1)
    elif own:
        _tag_extensions(board, playout, stone, count, list_liberties(board, stone))
    else:
        _tag_attacks(board, playout, list_liberties(board, stone))
    if own:
        _tag_counterattacks(board, playout, stone, count)


@inner
def _touches_own(board: Board, point: int) -> bool:
    differences = board.ring[point] ^ board.to_play * 0x1111
    return bool((differences | differences >> 1) & 0x1111 != 0x1111)


@inner
def _tag_vital_point(board: Board, playout: Playout, start: int) -> None:
    """The one best connected point of the empty space at `start`, if that is a small eye of the opponent."""
    space, size = start, 1  # its points, nine bits each
    vital, most, n_read = PASS, 1, 0
    while n_read < size:
        point = space >> 9 * n_read & 0x1FF
        n_read += 1
        if _touches_own(board, point):
            return
        links = empty_sides(board, point)
        vital, most = point if links > most else PASS if links == most else vital, max(links, most)
        for step in _SIDES:
            is_new = board.colour[np.uint64(point + step)] == EMPTY
            for place in range(_LARGEST_EYE_SPACE):
                is_new &= space >> 9 * place & 0x1FF != point + step
            if is_new:
                if size == _LARGEST_EYE_SPACE:
                    return
                space |= point + step << 9 * size
                size += 1
    if vital != PASS:
        is_short = n_liberties(board, board.last) <= size + 1
        tag(board, playout, vital, _VITAL, features.VITAL + (size - 3) * 2 + is_short)


@called
def tag_moves(board: Board, playout: Playout) -> None:
    """Tag the moves of the side to play with every feature but self-atari, which is vetted on demand."""
    last = board.last
    if last != PASS:
        for place in range(8):
            point = last - AROUND[place]
            if board.colour[np.uint64(point)] == EMPTY:
                ring = turned(own_view(as_int(board.ring[np.uint64(point)]), board.to_play), place)
                feature = features.REPLY + (place & 1) * N_RINGS + ring
                scale(board, playout, point, _REPLY, feature, playout.gains[np.uint64(feature)])
        previous = 0
        for step in _HERE_AND_SIDES:
            point = last + step
            colour = board.colour[np.uint64(point)]
            if (step == 0 and is_stone(colour)) or (
                colour == board.to_play and board.head[point] != previous
            ):
                previous = as_int(board.head[point])
                _tag_chain(board, playout, point)
            elif colour == EMPTY and 0 < empty_sides(board, point) < 3 and not _touches_own(board, point):
                _tag_vital_point(board, playout, point)
    _tag_old_ataris(board, playout)
