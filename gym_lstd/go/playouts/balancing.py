"""Learning the weights of playouts, first by imitation and then by simulation balancing.

Imitation maximises the likelihood of the moves that searches preferred. Balancing (Silver and Tesauro, 2009)
minimises |V(s) - E z|^2, where z is the end of a playout from s. Here z is the owner of each point, and not
the winner, which gives 81 targets a position and lets a move answer for the points near it alone.

Both need the gradient of a move's log-probability: its features less, without bias, those of a second draw.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.go.playouts import features
from gym_lstd.go.playouts.mogo import uniform_weights
from gym_lstd.go.playouts.odds import MOVES_PER_POINT, Playout, clear_tags, new_playout
from gym_lstd.go.playouts.policy import advance, begin, draw, goes_on, list_features
from gym_lstd.go.playouts.tactics import tag_moves
from gym_lstd.progress import progress_bar
from gym_lstd_envs.go.board import (
    BLACK,
    N_POINTS,
    PASS,
    STRIDE,
    Board,
    Boards,
    area_margin,
    copy_board,
    grid_points,
)
from gym_lstd_envs.go.compiling import called

_MAX_ACTIVE = 12
_PASS_WEIGHT = -11.0  # not learned: too few positions show that a dead group is left standing if it is higher
_EPOCHS, _IMITATION_BATCH, _RIDGE = 8, 512, 0.3
_BALANCING_BATCH, _PLAYOUTS, _WARM_UP = 64, 16, 4
_REACH = 2.0  # the standard deviation, in points, of the area that a move answers for
# Balance alone is content with coin tosses that average out. These two make single playouts tell more.
_SHARPENING = 1.2  # of the targets
_GREED = 0.05  # how much a side wants a point, beside getting its chance right
_QUIET = 4000.0  # a weight moves slowly until its squared gradients add up to this
_RING_RATE, _TACTIC_RATE, _KIND_RATE, _SCALE_RATE = 0.15, 0.4, 0.4, 0.06


class Lessons(NamedTuple):
    """Positions of one size, and what is known of each."""

    boards: Boards
    moves: IntArray  # (positions, draws): points drawn from those that its search preferred
    owners: FloatArray  # (positions, size * size): the expected owner of each point, 1 for Black


class _AdaGrad:
    def __init__(self, floor: float) -> None:
        self._squares: float | FloatArray = floor

    def step(self, gradient: FloatArray) -> FloatArray:
        self._squares = self._squares + gradient**2
        return np.asarray(gradient / np.sqrt(self._squares))


def fit_playouts(lessons: Lessons, n_steps: int, rng: np.random.Generator) -> FloatArray:
    """A weight for each feature, after imitation and `n_steps` steps of balancing."""
    weights = _balance(_imitate(lessons, rng), lessons, n_steps, rng)
    return np.where(np.arange(len(weights)) == features.SHARED, weights, 0)


def _imitate(lessons: Lessons, rng: np.random.Generator) -> FloatArray:
    weights, optimiser = uniform_weights(), _AdaGrad(0.1)
    weights[features.PASSING] = _PASS_WEIGHT
    n_positions, n_draws = lessons.moves.shape
    for _ in range(_EPOCHS):
        for batch in np.array_split(rng.permutation(n_positions), 1 + n_positions // _IMITATION_BATCH):
            gradient = _imitation_gradient(lessons, batch, _playout(weights, rng))
            gradient = _shared(gradient / n_draws - _RIDGE * len(batch) / n_positions * weights)
            weights = features.bounded(weights + optimiser.step(gradient))
    return weights


def _balance(start: FloatArray, lessons: Lessons, n_steps: int, rng: np.random.Generator) -> FloatArray:
    """Besides its own step, a weight shifts and scales with all of its kind, where the gradient is surer."""
    points = grid_points(int(lessons.boards["size"][0]))[:-1]
    rows, columns = (np.subtract.outer(axis, axis[points]) for axis in np.divmod(np.arange(N_POINTS), STRIDE))
    nearness = np.exp(-(rows**2 + columns**2) / (2 * _REACH**2))
    nearness[PASS] = 0
    is_tactic = np.arange(len(start)) >= features.CAPTURE
    rates, is_seen = np.where(is_tactic, _TACTIC_RATE, _RING_RATE), is_tactic | (start != 0)
    each, shifts, scales = (_AdaGrad(_QUIET) for _ in range(3))
    weights, mean = start, start
    with progress_bar("Balancing", n_steps) as bar:
        for step in range(n_steps):
            batch = rng.integers(len(lessons.boards), size=_BALANCING_BATCH)
            gradient = _shared(_balancing_gradient(lessons, batch, points, nearness, _playout(weights, rng)))
            shift = _KIND_RATE * shifts.step(_sums(features.KIND, gradient * is_seen))
            scale = _SCALE_RATE * scales.step(_sums(features.KIND, gradient * start))
            shift[features.KIND[features.SHAPE]] = 0  # only ratios of odds matter
            change = (
                rates * each.step(gradient) + shift[features.KIND] * is_seen + scale[features.KIND] * start
            )
            weights = features.bounded(weights + change)
            mean = mean + (weights - mean) * 3 / (step + 3)
            bar.update()
    return mean


def _playout(weights: FloatArray, rng: np.random.Generator) -> Playout:
    playout = new_playout(features.as_gains(weights), rng)
    playout["uses_tags"] = True
    return playout


def _sums(groups: IntArray, amounts: FloatArray) -> FloatArray:
    return np.asarray(np.bincount(groups, amounts), dtype=np.float64)


def _shared(gradient: FloatArray) -> FloatArray:
    shared = _sums(features.SHARED, gradient)
    shared[features.PASSING :] = 0
    return shared


@called
def _add(gradient: FloatArray, found: NDArray[np.int32], amount: float) -> None:
    for feature in found:
        gradient[feature] += amount


@njit(cache=True)
def _imitation_gradient(lessons: Lessons, batch: IntArray, playout: Playout) -> FloatArray:
    gradient, found = np.zeros(features.N_FEATURES), np.empty(_MAX_ACTIVE, dtype=np.int32)
    for index in batch:
        board = lessons.boards[index]
        begin(board, playout)
        tag_moves(board, playout)
        for move in lessons.moves[index]:
            _add(gradient, found[: list_features(board, playout, move, found)], 1.0)
            _add(gradient, found[: list_features(board, playout, draw(board, playout), found)], -1.0)
        clear_tags(board, playout)
    return gradient


@called
def _play_with_rivals(board: Board, playout: Playout, turns: IntArray, found: NDArray[np.int32]) -> int:
    """Play out, and keep each turn at which a second draw differs. Returns how many those are.

    A turn is the side's sign, and the point and the number of features of both draws. `found` has those.
    """
    board.passes = count = 0
    begin(board, playout)
    while goes_on(board, playout):
        tag_moves(board, playout)
        move, rival = draw(board, playout), draw(board, playout)
        if move != rival:
            turn = turns[count]
            turn[0], turn[1], turn[2] = 1 if board.to_play == BLACK else -1, move, rival
            turn[3] = list_features(board, playout, move, found[count, 0])
            turn[4] = list_features(board, playout, rival, found[count, 1])
            count += 1
        advance(board, playout, move)
    return count


@njit(cache=True, error_model="numpy", fastmath=True)
def _balancing_gradient(
    lessons: Lessons, batch: IntArray, points: IntArray, nearness: FloatArray, playout: Playout
) -> FloatArray:
    gradient, boards = np.zeros(features.N_FEATURES), np.empty(1, dtype=lessons.boards.dtype)
    turns = np.empty((2 * MOVES_PER_POINT * N_POINTS, 5), dtype=np.int64)
    found = np.empty((len(turns), 2, _MAX_ACTIVE), dtype=np.int32)
    owners, luck, wanted = np.empty(N_POINTS, dtype=np.int8), np.empty(len(points)), np.empty(len(points))
    for index in batch:
        mean = np.zeros(len(points))
        for n_done in range(_PLAYOUTS):
            copy_board(boards[0], lessons.boards[index])
            n_turns = _play_with_rivals(boards[0], playout, turns, found)
            area_margin(boards[0], owners)
            # The mean of the earlier playouts is independent of this one, which keeps the product unbiased.
            for place in range(len(points)):
                luck[place] = owners[points[place]] - mean[place]
                wanted[place] = _SHARPENING * lessons.owners[index, place] - mean[place]
                mean[place] += luck[place] / (n_done + 1)
            for count in range(n_turns if n_done >= _WARM_UP else 0):
                turn, amount = turns[count], 0.0
                for place in range(len(points)):
                    share = nearness[turn[1], place] + nearness[turn[2], place]
                    amount += share * luck[place] * (wanted[place] + _GREED * turn[0])
                _add(gradient, found[count, 0, : turn[3]], amount)
                _add(gradient, found[count, 1, : turn[4]], -amount)
    return gradient
