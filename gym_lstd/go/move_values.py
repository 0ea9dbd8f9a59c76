"""Fitting the prior: a sparse linear value of moves, whose softmax is the share of a search's attention.

With y those shares and p the softmax of Phi theta, we want the least |theta|_1 for which
|Phi' (y - p)|_inf <= lambda. Each step linearises p, which leaves a weighted Dantzig-LSTD problem whose
reward is the corrected log-odds of the move. Its discount is zero, since the search has looked ahead already.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import UnsupportedError
from gym_lstd.go.playouts.features import as_gains
from gym_lstd.go.playouts.mogo import uniform_weights
from gym_lstd.go.playouts.odds import Playout, new_playout
from gym_lstd.go.self_play import Record, preferences
from gym_lstd.go.shapes import MAX_ACTIVE, N_FEATURES, Survey, list_shapes, new_survey
from gym_lstd.progress import progress_bar
from gym_lstd.solvers import DantzigLSTD, Problem
from gym_lstd_envs.go.board import Boards

_POWER = 1.3  # of the visits; it sharpens the shares towards the best move
# Lambda, for sums over n positions, is the first plus the second times sqrt(n). Smaller values take much
# longer to fit, and with few games they fit noise.
_LEAST_LAMBDA, _LAMBDA_PER_ROOT_N = 1.2, 0.012
_LOOSENINGS = (12.0, 6.0, 3.0, 1.6, 1.0)  # of lambda, step by step, so that the early steps are cheap
_MAX_POSITIONS = 40_000


def fit_moves(records: list[Record], rng: np.random.Generator) -> tuple[IntArray, FloatArray]:
    """The shape features that have a weight, and their weights, from the last positions of these games."""
    active, shares, sizes = _tabulate(records, rng)
    lam = _LEAST_LAMBDA + _LAMBDA_PER_ROOT_N * np.sqrt(len(sizes))
    starts = np.arange(len(active) + 1) * MAX_ACTIVE
    phi = sparse.csr_array((np.ones(active.size), active.ravel(), starts), (len(active), N_FEATURES + 1))
    # A feature that is this rare cannot break its constraint.
    mass = phi.T @ (shares + np.repeat(1 / sizes, sizes))
    features = np.flatnonzero(mass[:N_FEATURES] > lam)
    phi = phi[:, features]
    nothing_next = sparse.csr_array(phi.shape)
    coef, fit = np.zeros(len(features)), None
    with progress_bar("Fitting", len(_LOOSENINGS)) as bar:
        for loosening in _LOOSENINGS:
            values = phi @ coef
            odds = np.exp(values)
            softmax = odds / np.repeat(np.add.reduceat(odds, np.cumsum(sizes) - sizes), sizes)
            # The slope halfway to the target, and not at the start, keeps a step from overshooting.
            slopes = (softmax + shares) / 2
            rewards = values + (shares - softmax) / slopes
            problem = Problem(
                phi, rewards, nothing_next, 0.0, standardize=False, sample_weight=slopes, n_folds=2
            )
            fit = DantzigLSTD(loosening * lam / slopes.sum()).fit(problem, fit)
            coef = fit.coef
            bar.update()
    kept = np.flatnonzero(coef)
    if not len(kept):
        raise UnsupportedError("No shape stands out from the noise. Pass more games or more simulations.")
    return features[kept], coef[kept]


def _tabulate(
    records: list[Record], rng: np.random.Generator
) -> tuple[NDArray[np.uint32], FloatArray, IntArray]:
    """The features and the share of every move but the pass, and how many moves each position has."""
    playout, survey = new_playout(as_gains(uniform_weights()), rng), new_survey()
    active: list[NDArray[np.uint32]] = []
    shares: list[FloatArray] = []
    for record in reversed(records):
        for game, analysis in zip(record.positions(), record.analyses, strict=True):
            is_stone = analysis.actions != game.pass_action
            if is_stone[0] and len(shares) < _MAX_POSITIONS:
                active.append(describe(game.boards, game.points[analysis.actions[is_stone]], playout, survey))
                shares.append(preferences(analysis, _POWER)[is_stone])
                shares[-1] /= shares[-1].sum()
    return np.concatenate(active), np.concatenate(shares), np.array(list(map(len, shares)))


@njit(cache=True)
def describe(boards: Boards, points: IntArray, playout: Playout, survey: Survey) -> NDArray[np.uint32]:
    """`list_shapes`, for callers in Python."""
    list_shapes(boards[0], points, playout, survey)
    active: NDArray[np.uint32] = survey.active[: len(points)].copy()
    return active
