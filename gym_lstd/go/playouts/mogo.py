"""Playout weights that are set, not learned: uniform ones, and MoGo's order of preference.

The order and the urgent shapes are those of Gelly, Wang, Munos and Teytaud (2006).
"""

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.go.playouts import features
from gym_lstd.go.rings import N_RINGS, RINGS, turned
from gym_lstd_envs.go.board import BLACK, EDGE, EMPTY, WHITE

# Rows from top to bottom. X is the side to play and O its opponent; x is anything but X, o anything but O;
# # is off the board and ? is anything. The move is at the centre.
_FOR_EITHER_SIDE = {
    "hane between two stones": "XOX .*. ???",
    "hane that cannot be cut": "XO. .*. ?.?",
    "turn": "XO? X*. ?.?",
    "cut of a diagonal": "XO? O*o ?o?",
    "cut of a diagonal, walled in": "XO? O*O ?O?",
    "cut of a diagonal, with support": "XO? O*O ?X?",
    "push through a jump": "?X? O*O ooo",
    "chase on the edge": "X.? O*? ###",
    "block on the edge": "?X? o*O ###",
}
_FOR_X = {
    "hane at the head of two": "XOO .*. ?.?",
    "descent to the edge": "?XO ?*? ###",
    "hane on the edge": "?OX ?*o ###",
    "cut on the edge": "?OX X*O ###",
}
_RING_CELLS = (1, 2, 5, 8, 7, 6, 3, 0)  # the cells of a diagram in the order of AROUND


def _matches(diagram: str, own: int, opponent: int) -> BoolArray:
    colours = np.arange(4)
    allowed = {
        "X": colours == own,
        "O": colours == opponent,
        "x": colours != own,
        "o": colours != opponent,
        ".": colours == EMPTY,
        "#": colours == EDGE,
        "?": colours >= 0,
    }
    cells = diagram.replace(" ", "")
    # One axis for each neighbour, the highest bits of the ring first.
    table = np.zeros((4,) * 8, dtype=np.bool_)
    for turn in range(0, 8, 2):
        for sense in (1, -1):
            places = ((turn + sense * place) % 8 for place in range(7, -1, -1))
            table[np.ix_(*(allowed[cells[_RING_CELLS[place]]] for place in places))] = True
    return table.ravel()


def urgent_rings() -> BoolArray:
    """Which rings, in the mover's own view, match one of the shapes."""
    tables = [_matches(diagram, BLACK, WHITE) for diagram in (_FOR_EITHER_SIDE | _FOR_X).values()]
    tables += [_matches(diagram, WHITE, BLACK) for diagram in _FOR_EITHER_SIDE.values()]
    return np.asarray(np.any(tables, axis=0))


def uniform_weights() -> FloatArray:
    """Every move alike, and a pass only when there is no other."""
    weights = np.zeros(features.N_FEATURES)
    weights[features.PASSING] = -features.LARGEST_WEIGHT
    return weights


def mogo_weights() -> FloatArray:
    """An answer to atari, else an urgent shape beside the last move, else a capture, else any move.

    Vital points and the dislike of self-atari are later lore.
    """
    weights, urgent = uniform_weights(), urgent_rings()
    weights[features.REPLY : features.REPLY + N_RINGS] = 9 * urgent
    weights[features.REPLY + N_RINGS : features.CAPTURE] = 9 * urgent[turned(RINGS, 7)]
    weights[features.CAPTURE : features.ESCAPE] = 6
    weights[features.ESCAPE : features.RESCUE].reshape(2, 3, 4)[1, 1:] = 13
    weights[features.RESCUE : features.ATTACK].reshape(3, 4)[0] = 8
    weights[features.VITAL : features.SELF_ATARI] = 11
    weights[features.SELF_ATARI : features.PASSING] = -9
    return weights
