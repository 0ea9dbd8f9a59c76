"""A policy's value in its imagined episodes: Dantzig-LSTD on features that a network has learnt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.errors import InfeasibleError, SolverError
from gym_lstd.models.columns import Encoder
from gym_lstd.models.conditional import Effort
from gym_lstd.models.features import LearnedFeatures
from gym_lstd.models.imagination import Imagined
from gym_lstd.models.losses import Squares
from gym_lstd.models.perceptron import Perceptron, train
from gym_lstd.solvers import Curve, DantzigLSTD, Fit, Problem
from gym_lstd.spaces import Batch
from gym_lstd.transitions.returns import lambda_returns

_CHECKED_ONE_IN = 6
_LAMBDAS = 10.0 ** -np.arange(0, 5)
_ROWS_PER_STEP = 64
_MOST_SOLVED = 40_000


@dataclass(frozen=True, eq=False)
class ImaginedValue:
    """A value that is linear in learned features, and is held within the `bounds` of the imagined returns.

    Attributes:
        held_out: the imagined rows that only chose lambda and when to stop, in random order.
    """

    features: LearnedFeatures
    fit: Fit
    curve: Curve
    held_out: IntArray
    bounds: tuple[float, float]

    def __call__(self, observations: Batch, steps_left: FloatArray) -> FloatArray:
        states = observations if self.features.horizon is None else (observations, steps_left)
        values = (self.features.combine(states, self.fit.coef) + self.fit.intercept).clip(*self.bounds)
        return np.asarray(values * steps_left.clip(0, 1))


def fit_imagined_value(
    imagined: Imagined, encoder: Encoder, rounds: Sequence[Effort], trace: float, rng: np.random.Generator
) -> ImaginedValue:
    """Learn features from imagined returns, and weigh them at the lambda that best predicts held-out ones.

    The first round of learning fits whole returns. Later ones fit lambda-returns of the round before, which
    have less noise, and to which short branches contribute too. `trace` is their decay, and that of LSTD.
    """
    rows, features = imagined.rows, LearnedFeatures(encoder, [], imagined.horizon)
    held_out = rng.integers(_CHECKED_ONE_IN, size=len(imagined.origins))[rows.episodes] == 0
    returns, whole = imagined.to_go, imagined.to_go[~imagined.branches]
    centre, unit = whole.mean(), max(returns.std(), 1e-3 * abs(whole.mean())) or 1
    network = Perceptron.random([features.inputs(imagined.states([0])).shape[1], *rounds[0].hidden, 1], rng)
    features.layers = network.layers
    for number, effort in enumerate(rounds):
        if number:
            later = centre + unit * features.combine(imagined.states(slice(None), ahead=True), np.ones(1))
            # Whether an episode ends is luck, which its chance can stand in for.
            rewards = rows.expected_rewards + (imagined.expected_discounts - imagined.discounts) * later
            returns = lambda_returns(rewards, imagined.discounts, rows.lasts, later, trace)
        usable = imagined.far_from_cut | (number > 0)
        drawn = _draw(imagined.visits * usable, usable, _ROWS_PER_STEP * effort.most_steps, rng)
        targets = Squares(((returns[drawn, np.newaxis] - centre) / unit).astype(np.float32))
        train(
            network,
            features.inputs(imagined.states(drawn)),
            targets,
            held_out[drawn],
            effort.steps(len(rows) // 2),
            rng,
        )

    checked = drawn[held_out[drawn]] if held_out[drawn].any() else drawn
    problem = _problem(imagined, features, ~held_out, min(len(drawn), _MOST_SOLVED), trace, rng)
    fit, curve = _best_fit(problem, features(imagined.states(checked)), returns[checked])
    return ImaginedValue(
        features,
        fit,
        curve,
        checked,
        (float(min(whole.min(), returns.min())), float(max(whole.max(), returns.max()))),
    )


def _draw(visits: FloatArray, usable: BoolArray, most: int, rng: np.random.Generator) -> IntArray:
    """Rows drawn half evenly, and half as they count toward the start value."""
    chances = np.cumsum(visits / visits.sum() + usable / usable.sum())
    count = min(len(visits), most)
    return rng.permutation(np.searchsorted(chances, (np.arange(count) + rng.random()) * chances[-1] / count))


def _problem(
    imagined: Imagined,
    features: LearnedFeatures,
    allowed: BoolArray,
    most: int,
    trace: float,
    rng: np.random.Generator,
) -> Problem:
    """LSTD's system on the early rows of some whole episodes."""
    rows = imagined.rows
    fitted = np.flatnonzero(
        (allowed if allowed.any() else ~allowed) & (imagined.far_from_cut | imagined.branches)
    )
    order = rng.permutation(len(imagined.origins))[rows.episodes[fitted]]
    fitted = fitted[order <= np.sort(order)[:most][-1]]
    return Problem(
        features(imagined.states(fitted)),
        rows.expected_rewards[fitted],
        features(imagined.states(fitted, ahead=True)),
        discounts=imagined.expected_discounts[fitted],
        episodes=rows.episodes[fitted],
        trace=trace,
        n_folds=2,
    )


def _best_fit(problem: Problem, phi: FloatArray, returns: FloatArray) -> tuple[Fit, Curve]:
    """The network's own prediction costs nothing, so the largest lambda keeps that alone."""
    estimator, fits = DantzigLSTD(unpenalized=np.flatnonzero(problem.scale[:1])), []
    try:
        for fit in estimator.iter_path(problem, estimator.lam_max(problem) * _LAMBDAS):
            fits.append(fit)
    except (InfeasibleError, SolverError):
        if not fits:
            raise
    scores = np.array([np.sqrt(np.mean((fit.predict(phi) - returns) ** 2)) for fit in fits])
    return fits[int(scores.argmin())], Curve(np.array([fit.lam for fit in fits]), scores)
