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
from gym_lstd.evaluation.off_policy.overlap import Overlap
from gym_lstd.inference import Estimate
from gym_lstd.models import Effort, Rollouts, roll_out
from gym_lstd.models.columns import Encoder, as_matrix, limits
from gym_lstd.models.cross_fit import CrossFit
from gym_lstd.models.imagination import Imagined, imagine
from gym_lstd.models.sparse.regression import fit_sparse
from gym_lstd.models.sparse.search import Grid
from gym_lstd.models.threads import one_thread
from gym_lstd.models.value import ImaginedValue, fit_imagined_value
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.spaces import Batch

# Imagined steps add noise of their own, which the scores show. These keep it well below the log's.
_STEPS_PER_ROW, _FEWEST_STEPS, _MANY_STEPS = 16, 20_000, 1_600_000
_STEPS_AT_ONCE, _ENTRIES_AT_ONCE = 250_000, 8_000_000
_DRAWS_PER_ROW, _MOST_DRAWS = 12, 64
_VISITS, _BRANCHES, _BRANCH_STEPS = 10_000, 3000, 3
_VALUE_ROUNDS, _TRACE = [Effort((32, 32), steps, 30) for steps in (100, 200)], 0.7
_FEW_STARTS = 32
_ROWS_AT_ONCE = 200_000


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


def imagined_steps(fit: CrossFit) -> tuple[int, int]:
    """How many steps to imagine in all, and how many of them at a time."""
    width = sum(array[0].size for array in spaces.leaves(fit.log.observations))
    at_once = min(_STEPS_AT_ONCE, _ENTRIES_AT_ONCE // width)
    wanted = min(max(_STEPS_PER_ROW * len(fit.log), _FEWEST_STEPS), _MANY_STEPS, 8 * at_once)
    return max(wanted, len(fit.log)), at_once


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
    log, gamma = fit.log, estimand.gamma
    imagined, episodes = _play(fit, target, estimand, starts, most_steps, rng)
    if np.isinf(estimand.discounted_steps()) and imagined.cut.sum() > len(imagined.origins) / 2:
        raise UnsupportedError(
            "The policy seems to go on for ever, and the log shows no time limit. Pass horizon=, or gamma < "
            "1."
        )
    visits, n_steps = (
        imagined.rows[imagined.draw(min(_VISITS, 2 * len(imagined.rows)), rng)],
        float(imagined.visits.sum()),
    )
    left = _steps_left(fit, visits, estimand.horizon)
    backups = Backups(
        fit, _value(fit, target, imagined, left, rng) if imagined.discounts.any() else None, gamma
    )
    guesses = backups.of_states(starts.observations, np.full(len(starts.units), estimand.horizon or np.inf))
    plain, disagreement = _first_value(starts, guesses, *episodes)

    weights = n_steps * balanced_weights(backups, target, visits, left, shares * fit.row_weights, rng)
    errors, rows = np.zeros(len(log)), np.flatnonzero(weights)
    draws = (
        np.ceil(_DRAWS_PER_ROW * np.abs(weights) / np.abs(weights).mean())
        .clip(1, _MOST_DRAWS)
        .astype(np.int64)
    )
    for block in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE):
        errors[block] = backups.errors(block, left[block], draws[block] if backups.value else 1, rng)
    correction = scores.correction(weights, errors, row_groups(log, units), log.rewards)
    if fit.is_network and shares.all() and correction.value:
        # A network leaves a few large errors, so keep only what stands out (James and Stein, 1961).
        correction = replace(
            correction,
            value=correction.value * max(1 - (correction.standard_error / correction.value) ** 2, 0),
        )
    # The weights are regularised, so part of a model's error stays, which only the folds' differences show.
    if backups.value or shares.all():  # in one step, rows of the target's own action need no model
        correction = replace(correction, fit_variance=disagreement)

    some = rng.choice(np.flatnonzero(log.has_target), _VISITS)
    changes = (
        backups.logged(some, left[some])
        - (not backups.value) * plain.value
        - backups.of_states(spaces.take(log.observations, some), left[some])
    )
    overlap = Overlap.of(fit, visits, rng)
    diagnostics = Diagnostics(
        bellman_error=float(np.sqrt(np.mean(changes**2 if backups.value else errors[rows] ** 2))),
        state_coverage=1 - overlap.new_states,
        action_coverage=1 - overlap.new_actions,
        effective_samples=scores.effective_samples(weights),
        blind=not (np.ptp(log.rewards) or np.ptp(log.terminated * 1)),
    )
    reach = overlap.reach(n_steps, changes, imagined.to_go - plain.value)
    start = diagnostics.limit(_plausible(plain + correction, imagined, log.rewards), reach).give_or_take(
        imagined.drift
    )
    variance = correction.standard_error**2 + (max(start.unsupported) / 2) ** 2
    return ModelScore(
        start,
        diagnostics.limit(replace(plain, fit_variance=disagreement), reach),
        correction,
        variance,
        weights,
        diagnostics,
        imagined,
        backups,
    )


def _plausible(start: Estimate, imagined: Imagined, rewards: FloatArray) -> Estimate:
    """The estimate, less any noise that takes it past what the rewards add up to. Its width stays."""
    steps = min(Estimand(imagined.gamma, imagined.horizon).discounted_steps(), 1e12)
    seen = np.append(np.outer([rewards.min(), rewards.max()], [1, steps]), imagined.returns)
    excess = start.value - np.clip(start.value, seen.min(), seen.max())
    return replace(
        start, value=float(start.value - np.clip(excess, -start.standard_error, start.standard_error))
    )


def players(fit: CrossFit, starts: Starts, estimand: Estimand) -> tuple[IntArray, IntArray]:
    """Starts, and the model that plays each: one that has not seen it, or all if starts are few."""
    count, n_models = len(starts.units), len(fit.models)
    if estimand.start_states is None and count == fit.log.starts.sum() >= _FEW_STARTS:
        return np.arange(count), fit.folds[fit.log.starts]
    return np.arange(count).repeat(n_models), np.tile(np.arange(n_models), count)


def _play(
    fit: CrossFit,
    target: Policy,
    estimand: Estimand,
    starts: Starts,
    most_steps: float,
    rng: np.random.Generator,
) -> tuple[Imagined, tuple[IntArray, IntArray, FloatArray]]:
    """The first block of episodes, and of all blocks each episode's start, model and return."""
    (n_steps, at_once), (places, members) = imagined_steps(fit), players(fit, starts, estimand)
    if fit.log.terminated.all():  # only the target's own draws are then left to average out
        n_steps = max(n_steps // 16, len(places), _FEWEST_STEPS // 2)
    if not target.prefers_batches:
        n_steps = max(n_steps // 2, len(fit.log))
    n_steps = int(min(n_steps, most_steps))
    observations, n_blocks, first = spaces.take(starts.observations, places), -(-n_steps // at_once), None
    played = list[tuple[IntArray, IntArray, FloatArray]]()
    for _ in range(n_blocks):
        begun = sum(len(block[0]) for block in played)
        block = imagine(
            fit.models,
            target,
            observations,
            members,
            estimand.gamma,
            estimand.horizon,
            -(-n_steps // n_blocks),
            rng,
            begun,
        )
        played.append((places[block.origins], block.members, block.returns))
        first = first or block
    assert first is not None
    return first, spaces.concatenate(played)


def _first_value(
    starts: Starts, guesses: FloatArray, origins: IntArray, members: IntArray, returns: FloatArray
) -> tuple[Estimate, float]:
    """The mean imagined return, and its variance among the folds' models.

    Starts that were not played count with their `guesses`, corrected by the others.
    """
    excess, counts = returns - guesses[origins], np.bincount(origins, minlength=len(guesses))
    means, played = np.bincount(origins, excess, len(guesses)) / counts.clip(1), counts > 0
    if len(guesses) == 1:
        plain = replace(
            Estimate.exactly(float(returns.mean())), fit_variance=float(returns.var() / len(returns))
        )
    else:
        plain = starts.mean(guesses) + Estimate.of(means[played], starts.units[played])
        plain = replace(plain, freedom=max(len(np.unique(starts.units[played])) - 1, 1))
    by_model = [excess[members == member] for member in np.unique(members)]
    if len(by_model) == 1:
        return plain, 0.0
    spread = np.var([own.mean() for own in by_model], ddof=1) - np.mean(
        [own.var() / len(own) for own in by_model]
    )
    return plain, max(float(spread), 0.0)


def _steps_left(fit: CrossFit, visits: Rollouts, horizon: int | None) -> FloatArray:
    """For each logged row, how many the target would on average have left in its state."""
    log, variables = fit.log, fit.variables
    if horizon is None or not visits.times.any():
        return np.full(len(log), horizon or np.inf, np.float64)
    some = visits[:_BRANCHES]
    times = fit_sparse(
        Grid.of(variables.states(some.observations), variables.ordered[: variables.n_states]), some.times
    )
    blocks = (
        spaces.take(log.observations, slice(first, first + _ROWS_AT_ONCE))
        for first in range(0, len(log), _ROWS_AT_ONCE)
    )
    passed = np.concatenate([times(variables.states(block)) for block in blocks])
    return np.asarray(horizon - passed.clip(0, horizon - 1))


def state_encoder(fit: CrossFit, observations: Batch) -> Encoder:
    """Of the columns that matter among those of `observations`, which are the models' or the user's."""
    matrix = as_matrix(
        spaces.take(observations, slice(None, None, 1 + spaces.batch_length(observations) // _VISITS))
    )
    columns = np.unique(np.concatenate([model.relevant for model in fit.models]))
    columns, discrete = columns[columns < matrix.shape[1]], limits(fit.log.observation_space)[2]
    return Encoder.of(matrix, discrete[: matrix.shape[1]], columns if len(columns) else np.zeros(1, np.int64))


def branches(
    fit: CrossFit, target: Policy, rows: IntArray, n_steps: int, rng: np.random.Generator
) -> tuple[Rollouts, IntArray]:
    """Short episodes from the states of some logged rows, and those rows in the order of the episodes."""
    rows = rows[np.argsort(fit.folds[rows], kind="stable")]
    with seeded_global_random(rng):
        return roll_out(
            fit.models, target, spaces.take(fit.log.observations, rows), n_steps, rng, fit.folds[rows]
        ), rows


def _value(
    fit: CrossFit, target: Policy, imagined: Imagined, steps_left: FloatArray, rng: np.random.Generator
) -> ImaginedValue:
    """The correction reads it at logged states, so it is also fitted to a few steps from those."""
    runs, rows = branches(fit, target, rng.integers(len(fit.log), size=_BRANCHES), _BRANCH_STEPS, rng)
    return fit_imagined_value(
        imagined.with_branches(runs, steps_left[rows].round()),
        state_encoder(fit, fit.log.observations),
        _VALUE_ROUNDS,
        _TRACE,
        rng,
    )
