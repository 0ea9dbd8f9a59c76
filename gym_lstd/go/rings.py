"""The ring of eight points around a move, as the board packs it: its symmetries, and which rings are eyes."""

from typing import TypeVar

import numpy as np
from numba.extending import register_jitable

from gym_lstd.checks import IntArray
from gym_lstd_envs.go.board import BLACK, EDGE, WHITE
from gym_lstd_envs.go.compiling import inner

N_RINGS = 1 << 16
_Rings = TypeVar("_Rings", int, IntArray)


@inner
def own_view(ring: int, colour: int) -> int:
    """The ring with this colour's stones as 1 and its opponent's as 2."""
    return (ring & 0x5555) << 1 | ring >> 1 & 0x5555 if colour == WHITE else ring


@register_jitable
def turned(ring: _Rings, place: int) -> _Rings:
    """The ring read clockwise from one of its places."""
    return (ring | ring << 16) >> 2 * place & 0xFFFF


@register_jitable
def mirrored(ring: _Rings) -> _Rings:
    """The ring read the other way round from the same place."""
    back = (ring & 0x3333) << 2 | ring >> 2 & 0x3333
    back = (back & 0x0F0F) << 4 | back >> 4 & 0x0F0F
    back = (back & 0x00FF) << 8 | back >> 8
    return (back << 2 | back >> 14) & 0xFFFF


RINGS = np.arange(N_RINGS)
# The smallest ring that looks the same from its first place, and the smallest that is the same shape.
UP_TO_MIRROR = np.minimum(RINGS, mirrored(RINGS)).astype(np.uint16)
UP_TO_SYMMETRY = np.min([UP_TO_MIRROR[turned(RINGS, place)] for place in (0, 2, 4, 6)], axis=0)

_SIDES, _DIAGONALS = ((RINGS >> np.arange(first, 16, 4)[:, None]) & 3 for first in (0, 2))
# In the mover's own view: its stones on all sides, and too few opposing diagonals to make the eye false.
IS_EYE = ((_SIDES == BLACK) | (_SIDES == EDGE)).all(axis=0) & (
    (_DIAGONALS == WHITE).sum(axis=0) + (_DIAGONALS == EDGE).any(axis=0) < 2
)
