"""What a learned policy gains over the logger, allowing for its having been chosen on the same log."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, IntArray
from gym_lstd.control.world import Trials
from gym_lstd.evaluation.diagnostics import MAX_UNCOVERED
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import FitOptions
from gym_lstd.evaluation.fitting.sample import Sample, Starts, row_units
from gym_lstd.evaluation.intervals import Estimate
from gym_lstd.evaluation.measures import Measures
from gym_lstd.evaluation.methods.off_policy import Study
from gym_lstd.evaluation.methods.off_policy.blending import correct
from gym_lstd.evaluation.methods.off_policy.folds import Fold
from gym_lstd.evaluation.methods.off_policy.imagination import Imagined, imagine, reach
from gym_lstd.evaluation.methods.off_policy.values import fit_imagined_value
from gym_lstd.models import QUICK, LearnedModel, fit_model
from gym_lstd.models.folds import deal
from gym_lstd.policies import Policy
from gym_lstd.transitions import Transitions

UNKNOWN = Estimate.exactly(0.0, doubt=np.inf)
_IMAGINED_STEPS = 40_000
_MOST_STARTS = 300
_NOVEL, _PROBES = 1.5, 2500
_FEWEST_ROWS = 50
_SPLITS, _TABLE_SPLITS = 2, 4  # a table is quick to learn again


def gain_estimand(log: Transitions, gamma: float, horizon: int | None) -> Estimand:
    """An episode's return if episodes have a limit. Without one a policy might never stop, so discount."""
    # Rows that are each an episode of their own, though they end nothing, are samples and show no limit.
    limit = horizon or (log.time_limit if log.time_limit != 1 else None)
    return Estimand(horizon=limit) if limit else Estimand(gamma)


def misses_the_goal(log: Transitions) -> bool:
    """Whether no step did better than the usual one, which earns nothing or costs, and nothing else ended."""
    best, usual, ends = log.rewards.max(), np.median(log.rewards), log.terminated.any()
    return bool(not log.rewards.any() or (best == usual < 0 and not ends))


class Witnesses:
    """Logged rows, which show how far a model errs on the steps that a policy takes in it."""

    def __init__(
        self, log: Transitions, rows: IntArray, model: LearnedModel, rng: np.random.Generator
    ) -> None:
        self._fold, self._rng = Fold(log, rows, model, rng), rng
        self._sample = Sample(log[rows], row_units(log)[rows], gamma=1.0)

    def correction(self, imagined: Imagined) -> Estimate:
        """What to add to the mean return of this model's episodes."""
        value = fit_imagined_value(imagined, self._fold.model.state, [QUICK], self._rng)
        evidence = self._fold.evidence(imagined, value, self._rng)
        return self._sample.weighted_sum(evidence.weights, evidence.surprises)

    def error(self, trials: Trials, policy: Policy) -> float:
        """The standard error of a policy's return in `trials`. It is large if few rows carry that return."""
        model, estimand = self._fold.model, trials.far_sighted
        imagined = imagine([model], policy, trials.starts, estimand, _IMAGINED_STEPS // 4, self._rng)
        return self.correction(imagined).standard_error


def held_out_gain(
    policy: Policy,
    log: Transitions,
    estimand: Estimand,
    held_out: BoolArray,
    models: tuple[LearnedModel, LearnedModel],
    seed: int,
) -> Estimate:
    """The gain in a model, corrected doubly robustly by rows that neither it nor the policy has seen.

    Args:
        models: the one that the policy was learned in, and a second. Only their disagreement is taken from
            the first, whose errors the policy may exploit.
    """
    rng, units = np.random.default_rng(seed), row_units(log)
    starts = Starts.of(log, units, estimand)
    logger = Study(log, FitOptions(progress=False), rng).logger(estimand, None).start
    if starts is None or logger is None:
        return UNKNOWN
    played = rng.permutation(len(starts.units))[: max(_MOST_STARTS, _IMAGINED_STEPS // reach(estimand))]
    origins = spaces.take(starts.observations, played)
    imagined = imagine(models, policy, origins, estimand, _IMAGINED_STEPS, rng)
    played = played[imagined.played]
    returns, own, model = imagined.means(imagined.returns), imagined.by(1), models[1]
    correction = Witnesses(log, np.flatnonzero(held_out), model, rng).correction(own)
    starts = replace(starts, units=starts.units[played], weights=np.full(len(played), 1 / len(played)))
    disagreement = float(returns.mean(axis=1).var(ddof=1))
    # All of the correction, since the part that looks like noise is what removes the luck of the choice.
    estimate = correct(starts.mean(returns[1]), correction, disagreement)[2]
    probes = own.rows[own.draw(_PROBES, rng)]
    uncovered = float(np.mean(model.novelty(probes.observations, probes.actions) > _NOVEL))
    doubt = np.inf if uncovered > MAX_UNCOVERED else (2 * own.to_go.std() * uncovered) ** 2
    return replace(estimate, doubt=estimate.doubt + doubt) - logger


def cross_fitted_gain(
    policy: Policy, log: Transitions, estimand: Estimand, learn: Callable[[Transitions], Policy], seed: int
) -> Estimate:
    """The off-policy estimate of the gain, less the optimism that learning and judging on one log has."""
    rng = np.random.default_rng(seed)
    if len(log) < _FEWEST_ROWS or not log.starts.any():
        return UNKNOWN
    gain = Study(log, FitOptions(progress=False), rng).answer(policy, estimand, Measures()).gain
    if gain is None or np.isinf(gain.standard_error):
        return gain or UNKNOWN
    n_splits = _TABLE_SPLITS if spaces.is_discrete(log.observation_space) else _SPLITS
    draws = np.array([_optimism_of_halves(log, estimand, learn, rng) for _ in range(n_splits)])
    # Twice the rows need not mean less optimism, since some action is always rare. And one policy's may be
    # none or twice the usual, so its size is in doubt too.
    return gain - Estimate.exactly(max(float(draws.mean()), 0.0), doubt=float(np.mean(draws**2)) / 2)


def _optimism_of_halves(
    log: Transitions, estimand: Estimand, learn: Callable[[Transitions], Policy], rng: np.random.Generator
) -> float:
    """How much better the policy of a random half looks in its own model than in the other half's."""
    parts = deal(log, 2, rng)
    halves = [log[parts == part] for part in range(2)]
    models = [fit_model(half, rng) for half in halves]
    origins = spaces.take(log.observations, rng.permutation(np.flatnonzero(log.starts))[:_MOST_STARTS])
    returns = []
    for half in halves:
        imagined = imagine(models, learn(half), origins, estimand, 5 * _IMAGINED_STEPS, rng)
        returns.append(imagined.means(imagined.returns).mean(axis=1))
    return float(returns[0][0] - returns[0][1] + returns[1][1] - returns[1][0]) / 2
