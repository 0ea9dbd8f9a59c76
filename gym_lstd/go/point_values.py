"""The value that playouts are balanced to: who will own each point when the game ends.

A search's own guess is biased by its playouts, and the end of one game is noisy. So the value is learned by
temporal differences. A point's story over a game is an episode, whose only reward is its last owner, and
Dantzig-LSTD(lambda) fits a linear value to what the search says of the point and its surroundings. The
target of a position is then the lambda-return over that value.
"""

import numpy as np
from scipy import ndimage

from gym_lstd.checks import FloatArray
from gym_lstd.go.self_play import SIZE, Record
from gym_lstd.solvers import DantzigLSTD, Problem

_TRACE = 0.9
_POINTS_PER_GAME = 8  # neighbours tell much the same story


def point_values(records: list[Record], rng: np.random.Generator) -> list[FloatArray]:
    """For each game, with shape (turns, points), the expected owners: 1 for Black and -1 for White."""
    stories, ends = [], []
    for record in records:
        points = rng.choice(SIZE**2, _POINTS_PER_GAME, replace=False)
        stories += list(_describe(record)[:, points].swapaxes(0, 1))
        ends += list(record.analyses[-1].ownership.flat[points])
    phi, lengths = np.concatenate(stories), list(map(len, stories))
    rewards, discounts = np.zeros(len(phi)), np.ones(len(phi))
    rewards[np.cumsum(lengths) - 1], discounts[np.cumsum(lengths) - 1] = ends, 0
    problem = Problem(
        phi,
        rewards,
        np.roll(phi, -1, axis=0),
        discounts=discounts,
        episodes=np.repeat(np.arange(len(stories)), lengths),
        trace=_TRACE,
        intercept=False,
    )
    coef = DantzigLSTD().fit(problem).coef
    return [_lambda_returns(np.clip(_describe(record) @ coef, -1, 1), record) for record in records]


def _describe(record: Record) -> FloatArray:
    """Features by turn and point. Each changes sign with the colours, as the value must."""
    guess = np.array([analysis.ownership for analysis in record.analyses])
    stones = np.array([0, 1, -1])[[game.stones for game in record.positions()]]
    turns = np.arange(len(guess))[:, None, None]
    doubt, lateness = 1 - guess**2, np.minimum(turns / SIZE**2, 1)
    around = ndimage.uniform_filter(guess, (1, 3, 3), mode="nearest")
    hints = [doubt * hint for hint in (guess, guess**3, around, stones, (-1) ** turns)]
    return np.stack([guess, *hints, *(hint * lateness for hint in hints)], axis=-1).reshape(
        len(guess), SIZE**2, -1
    )


def _lambda_returns(values: FloatArray, record: Record) -> FloatArray:
    values[-1] = record.analyses[-1].ownership.ravel()
    for turn in range(len(values) - 2, -1, -1):
        values[turn] += _TRACE * (values[turn + 1] - values[turn])
    return values
