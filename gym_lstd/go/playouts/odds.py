"""The odds of every move in a playout, and a draw from them.

The odds that come from a point's ring change only near a new stone, so they are kept up to date, with a sum
for each row. Every other feature is a tag, which scales them for one turn. Whole numbers keep sums exact.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gym_lstd.go.playouts.features import N_FEATURES, PASSING, REPLY
from gym_lstd.go.rings import own_view
from gym_lstd_envs.go.board import BLACK, EMPTY, MAX_SIZE, N_POINTS, PASS, STRIDE, WHITE, Board
from gym_lstd_envs.go.compiling import as_int, called, inner

Playout: TypeAlias = Any  # a record of dtype PLAYOUT

MOVES_PER_POINT = 3  # ends the rare playout that cycles, since only simple ko is checked
_UNIT = 2.0**20  # odds of one
_LARGEST_ODDS = 2.0**53
_MAX_TAGS = 4 * N_POINTS

PLAYOUT = np.dtype(
    [
        ("random_state", np.uint64),
        ("n_moves", np.uint64),
        ("n_tags", np.uint64),
        ("n_ataris", np.uint64),
        ("uses_tags", np.bool_),  # False where no tag has a weight, which saves looking for them
        ("total", np.int64, 2),  # by side, 0 for Black
        ("rows", np.int64, (2, MAX_SIZE + 3)),
        ("odds", np.int64, (2, N_POINTS)),
        ("untagged_odds", np.int64, _MAX_TAGS),
        ("tag_features", np.uint32, _MAX_TAGS),
        ("tag_points", np.uint16, _MAX_TAGS),
        ("tag_kinds", np.uint16, N_POINTS),  # a bit for each kind of tag that a point has
        ("ataris", np.uint16, N_POINTS),  # a stone of each chain seen in atari; entries may be stale
        ("moves", np.uint16, MOVES_PER_POINT * MAX_SIZE**2),  # passes left out
        ("movers", np.uint8, MOVES_PER_POINT * MAX_SIZE**2),
        ("gains", np.float32, N_FEATURES),
    ],
    align=True,
)


def new_playout(gains: NDArray[np.float32], rng: np.random.Generator) -> Playout:
    """The working memory of playouts with these gains, and a random stream of its own."""
    playout = np.zeros(1, dtype=PLAYOUT)[0]
    playout["random_state"], playout["gains"] = rng.integers(2**63), gains
    playout["uses_tags"] = (gains[REPLY:PASSING] != 1).any()
    return playout


@inner
def random_share(playout: Playout) -> float:
    """A uniform draw below 1, from the high bits of a 64-bit linear congruential generator."""
    playout.random_state = playout.random_state * np.uint64(6364136223846793005) + np.uint64(1)
    return float(as_int(playout.random_state >> np.uint64(24)) * 2.0**-40)


@inner
def _set(playout: Playout, colour: int, point: int, odds: int) -> None:
    side, place = np.uint64(colour - BLACK), np.uint64(point)
    change = odds - playout.odds[side, place]
    playout.odds[side, place] = odds
    playout.rows[side, place // np.uint64(STRIDE)] += change
    playout.total[side] += change


@inner
def refresh(board: Board, playout: Playout, point: int) -> None:
    """Read a point's odds, for both sides, from its ring."""
    if board.colour[np.uint64(point)] == EMPTY:
        ring = as_int(board.ring[np.uint64(point)])
        for colour in (BLACK, WHITE):
            _set(playout, colour, point, int(_UNIT * playout.gains[np.uint64(own_view(ring, colour))]))


@inner
def close(playout: Playout, point: int) -> None:
    """Take a point out of the draw of both sides."""
    for colour in (BLACK, WHITE):
        _set(playout, colour, point, 0)


@called
def reset_odds(board: Board, playout: Playout) -> None:
    for side in range(2):
        playout.total[side] = 0
        for row in range(board.size + 1):
            playout.rows[side, row] = 0
        for point in range((board.size + 1) * STRIDE):
            playout.odds[side, point] = 0
        _set(playout, side + BLACK, PASS, max(int(_UNIT * playout.gains[PASSING]), 1))
    for place in range(board.n_empty):
        refresh(board, playout, as_int(board.empties[place]))


@inner
def has_tag(playout: Playout, point: int, kind: int) -> bool:
    return bool(playout.tag_kinds[np.uint64(point)] >> kind & 1)


@inner
def scale(board: Board, playout: Playout, point: int, kind: int, feature: int, gain: float) -> None:
    """Scale the mover's odds at a point until `clear_tags`, unless it has a tag of this kind already."""
    if not has_tag(playout, point, kind) and playout.n_tags < _MAX_TAGS:
        odds = playout.odds[np.uint64(board.to_play - BLACK), np.uint64(point)]
        index = playout.n_tags
        playout.tag_points[index], playout.tag_features[index] = point, feature
        playout.untagged_odds[index] = odds
        playout.n_tags += np.uint64(1)
        playout.tag_kinds[np.uint64(point)] |= 1 << kind
        _set(playout, board.to_play, point, int(min(odds * gain, _LARGEST_ODDS)))


@called
def tag(board: Board, playout: Playout, point: int, kind: int, feature: int) -> None:
    scale(board, playout, point, kind, feature, playout.gains[np.uint64(feature)])


@inner
def clear_tags(board: Board, playout: Playout) -> None:
    while playout.n_tags:
        playout.n_tags -= np.uint64(1)
        point = playout.tag_points[playout.n_tags]
        playout.tag_kinds[point] = 0
        _set(playout, board.to_play, point, playout.untagged_odds[playout.n_tags])


@inner
def draw_point(board: Board, playout: Playout) -> int:
    """A point, or PASS, in proportion to the mover's odds."""
    side = np.uint64(board.to_play - BLACK)
    left, row = int(random_share(playout) * playout.total[side]), np.uint64(0)
    while left >= playout.rows[side, row]:
        left -= playout.rows[side, row]
        row += np.uint64(1)
    point = row * np.uint64(STRIDE)
    while left >= playout.odds[side, point]:
        left -= playout.odds[side, point]
        point += np.uint64(1)
    return int(as_int(point))
