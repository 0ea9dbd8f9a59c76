"""The score whose first value is a model's, and whose weights balance the log against its episodes."""

from dataclasses import dataclass, replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation import scores
from gym_lstd.evaluation.diagnostics import Diagnostics
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting.sample import Starts, row_groups
from gym_lstd.evaluation.off_policy.backups import Backups
from gym_lstd.evaluation.off_policy.balancing import balanced_weights
from gym_lstd.evaluation.off_policy.first_value import first_value, play
from gym_lstd.evaluation.off_policy.next_value import fit_next_value, usual_steps_left
from gym_lstd.evaluation.off_policy.overlap import Overlap
from gym_lstd.inference import Estimate
from gym_lstd.models.cross_fit import CrossFit
from gym_lstd.models.imagination import Imagined
from gym_lstd.models.threads import one_thread
from gym_lstd.policies import Policy

_DRAWS_PER_ROW, _MOST_DRAWS = 12, 64
_VISITS, _ROWS_AT_ONCE = 10_000, 200_000


@dataclass(frozen=True, eq=False)
class ModelScore:
    """What a log's models make of one target.

    Attributes:
        start: the mean score.
        plain, correction: its two parts, the models' own estimate and what held-out rows add to that.
        model_variance: that of `start`, apart from the luck of which starts were logged.
        weights: one for each logged row.
        imagined: some of the target's episodes, all from its starts.
    """

    start: Estimate
    plain: Estimate
    correction: Estimate
    model_variance: float
    weights: FloatArray
    diagnostics: Diagnostics
    imagined: Imagined
    backups: Backups


@one_thread()
def model_score(
    fit: CrossFit,
    target: Policy,
    estimand: Estimand,
    starts: Starts,
    units: IntArray,
    shares: FloatArray,
    rng: np.random.Generator,
    most_steps: float = np.inf,
) -> ModelScore:
    """For a target and starts in the models' own observations.

    Args:
        units: each logged row's.
        shares: how much each row may count; 0 for one that must not.
        most_steps: to imagine.
    """
    log, (imagined, episodes) = fit.log, play(fit, target, estimand, starts, most_steps, rng)
    if np.isinf(estimand.discounted_steps()) and imagined.cut.sum() > len(imagined.origins) / 2:
        raise UnsupportedError(
            "The policy seems to go on for ever, and the log shows no time limit. Pass horizon=, "
            "or gamma < 1."
        )
    visits = imagined.rows[imagined.draw(min(_VISITS, 2 * len(imagined.rows)), rng)]
    n_steps, left = float(imagined.visits.sum()), usual_steps_left(fit, visits, estimand.horizon)
    value = fit_next_value(fit, target, imagined, left, rng) if imagined.discounts.any() else None
    backups = Backups(fit, value, estimand.gamma)
    guesses = backups.of_states(starts.observations, np.full(len(starts.units), estimand.horizon or np.inf))
    plain, disagreement = first_value(starts, guesses, *episodes)

    weights = n_steps * balanced_weights(backups, target, visits, left, shares * fit.row_weights, rng)
    errors = _errors(backups, weights, left, rng)
    correction = scores.correction(weights, errors, row_groups(log, units), log.rewards)
    if fit.is_network and shares.all() and correction.value:
        # A network leaves a few large errors, so keep only what stands out (James and Stein, 1961).
        kept = max(1 - (correction.standard_error / correction.value) ** 2, 0)
        correction = replace(correction, value=correction.value * kept)
    # The weights are regularised, so part of a model's error stays, which only the folds' differences show.
    if value or shares.all():  # in one step, rows of the target's own action need no model
        correction = replace(correction, fit_variance=disagreement)

    some = rng.choice(np.flatnonzero(log.has_target), _VISITS)
    before = value(spaces.take(log.observations, some), left[some]) if value else plain.value
    changes, overlap = backups.logged(some, left[some]) - before, Overlap.of(fit, visits, rng)
    diagnostics = Diagnostics(
        bellman_error=float(np.sqrt(np.mean(changes**2 if value else errors[weights != 0] ** 2))),
        state_coverage=1 - overlap.new_states,
        action_coverage=1 - overlap.new_actions,
        effective_samples=scores.effective_samples(weights),
        blind=not (np.ptp(log.rewards) or np.ptp(log.terminated * 1)),
    )
    reach = overlap.reach(n_steps, changes, imagined.to_go - plain.value)
    start = _plausible(plain + correction, imagined, log.rewards).give_or_take(imagined.drift)
    start, plain = (
        diagnostics.limit(one, reach) for one in (start, replace(plain, fit_variance=disagreement))
    )
    variance = correction.standard_error**2 + (max(start.unsupported) / 2) ** 2
    return ModelScore(start, plain, correction, variance, weights, diagnostics, imagined, backups)


def _errors(
    backups: Backups, weights: FloatArray, steps_left: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Of the rows that have weight. The more they have, the more draws go into what is expected of them."""
    errors, rows, sizes = np.zeros(len(weights)), np.flatnonzero(weights), np.abs(weights)
    draws = np.ceil(_DRAWS_PER_ROW * sizes / sizes.mean()).clip(1, _MOST_DRAWS).astype(np.int64)
    for block in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE):
        errors[block] = backups.errors(block, steps_left[block], draws[block] if backups.value else 1, rng)
    return errors


def _plausible(start: Estimate, imagined: Imagined, rewards: FloatArray) -> Estimate:
    """The estimate, less any noise that takes it past what the rewards add up to. Its width stays."""
    steps = min(Estimand(imagined.gamma, imagined.horizon).discounted_steps(), 1e12)
    seen = np.append(np.outer([rewards.min(), rewards.max()], [1, steps]), imagined.returns)
    excess = start.value - np.clip(start.value, seen.min(), seen.max())
    return replace(
        start, value=float(start.value - np.clip(excess, -start.standard_error, start.standard_error))
    )
