"""A sharper value for single states, from short runs of the policy in a learned model of its environment.

A step is far easier to learn than a return: every row shows one, free of all later luck. So the model plays
some steps from many states, Dantzig-LSTD's value stands in for the rest, and a network is fitted to those
returns. This is the model-based value expansion of Feinberg et al. (2018). The real returns then say how far
to go from the first value toward the second.
"""

from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box
from scipy.special import softmax

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.evaluation.fitting.fit import Fitted, is_model
from gym_lstd.evaluation.fitting.sample import Sample
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.features import Compose, Concatenate, Flatten
from gym_lstd.models import LearnedModel, Rollouts, roll_out, suits_a_model
from gym_lstd.models.features import LearnedFeatures
from gym_lstd.models.logger import LoggerModel
from gym_lstd.models.losses import Squares
from gym_lstd.models.perceptron import Perceptron, train
from gym_lstd.models.variables import Variables
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.spaces import Batch
from gym_lstd.transitions.returns import lambda_returns

# These were chosen on the tuned tasks of benchmarks/values.
_FEWEST_ROWS = 2000
_RUN_STEPS = 50
_STEPS_PER_ROW, _MOST_STEPS, _MOST_ENTRIES = 40, 400_000, 8_000_000
_FROM_RESETS = 0.3
_HIDDEN, _TRAINING_STEPS = (64, 64, 64), (300, 500, 1500)
_RETURN_DECAY = 0.95
_CHECKED_ONE_IN = 10


def expanded(
    fitted: Fitted, policy: Policy | None, resets: Batch | None, rng: np.random.Generator
) -> ValueFunction:
    """The fitted value, blended with the model's as far as the real returns bear that out.

    Args:
        policy: the one that made the rows. Unless it can be asked in batches, the model imitates it.
        resets: more start states than the rows have, if some could be drawn.
    """
    value, sample = fitted.value, fitted.sample
    if fitted.held_out is None or len(sample.batch) < _FEWEST_ROWS or not suits_a_model(sample.batch):
        return value
    if not (sample.has_trajectories and sample.discounts.any() and np.ptp(fitted.held_out)):
        return value
    model = LearnedModel(sample.batch, rng)
    actor = (
        policy
        if policy and is_model(policy) and policy.prefers_batches
        else LoggerModel(sample.batch, Variables(sample.batch))
    )
    runs, steps_left = _short_runs(model, actor, sample, resets, rng)
    features, centre, unit = _fit_returns(runs, steps_left, value, model, rng)

    modelled = (centre + unit * features.combine(sample.states, np.ones(1))).clip(*value.bounds)
    # A model's small errors add up along a run, mostly to a wrong level, so the level stays the real one.
    excess = float(np.mean(modelled - fitted.held_out))
    share = _share(sample, modelled - excess - fitted.held_out, sample.sum_ahead(fitted.errors))
    output = Compose(features, Flatten(Box(-np.inf, np.inf, (len(features.names),)), [0], features.names))
    return replace(
        value,
        features=Concatenate([value.features, output]),
        coef=np.append((1 - share) * value.coef, share * unit),
        intercept=(1 - share) * value.intercept + share * (centre - excess),
        importance=np.append((1 - share) * value.importance, share * modelled.std()),
    )


def _short_runs(
    model: LearnedModel, policy: Policy, sample: Sample, resets: Batch | None, rng: np.random.Generator
) -> tuple[Rollouts, FloatArray]:
    """Runs from the sample's states and from resets, and the steps left before each of their rows."""
    batch, horizon = sample.batch, sample.horizon or np.inf
    width = spaces.item_size(batch.observations)
    length = int(min(_RUN_STEPS, 2 / (1 - sample.gamma) if sample.gamma < 1 else np.inf, horizon))
    count = min(_STEPS_PER_ROW * len(batch), _MOST_STEPS, _MOST_ENTRIES // width) // length + 1
    rows = rng.integers(len(batch), size=count)
    roots = spaces.take(batch.observations, rows)
    left = (
        np.full(count, horizon) if sample.steps_left is None else sample.steps_left[rows].astype(np.float64)
    )
    if resets is not None:
        fresh = slice(int(_FROM_RESETS * count))
        drawn = rng.integers(spaces.batch_length(resets), size=fresh.stop)
        spaces.row_writer(roots)(fresh, spaces.take(resets, drawn))
        left[fresh] = horizon
    with seeded_global_random(rng):
        runs = roll_out(model, policy, roots, length, rng)
    runs = runs[runs.times < left[runs.episodes]]
    return runs, left[runs.episodes] - runs.times


def _fit_returns(
    runs: Rollouts,
    steps_left: FloatArray,
    value: ValueFunction,
    model: LearnedModel,
    rng: np.random.Generator,
) -> tuple[LearnedFeatures, float, float]:
    """A network for the runs' returns, with the centre and the unit of its output.

    It first learns whole returns, and then its own lambda-returns (Sutton, 1988), which have less noise.
    """
    later_left = (steps_left - runs.durations).clip(0)
    discounts = value.gamma**runs.durations * ~runs.terminated * (later_left > 0)
    states, next_states = runs.observations, runs.next_observations
    if value.horizon is not None:
        states, next_states = (states, steps_left), (next_states, later_left)
    later = np.zeros(len(runs))
    ends = spaces.take(runs.next_observations, runs.lasts)
    later[runs.lasts] = value(ends, None if value.horizon is None else later_left[runs.lasts])

    def returns(decay: float) -> FloatArray:
        return lambda_returns(runs.mean_rewards, discounts, runs.lasts, later, decay)

    # Late rows owe more to the value at the end of their run, and less to the model.
    rows = np.flatnonzero(rng.random(len(runs)) * (runs.times.max() + 1) >= runs.times)
    features, targets = LearnedFeatures(model.state, [], value.horizon), returns(1.0)
    inputs, centre, unit = features.inputs(spaces.take(states, rows)), targets.mean(), targets.std() or 1.0
    network = Perceptron.random([inputs.shape[1], *_HIDDEN, 1], rng)
    features.layers = network.layers
    for number, steps in enumerate(_TRAINING_STEPS):
        if number:
            later = (centre + unit * features.combine(next_states, np.ones(1))).clip(*value.bounds)
            targets = returns(_RETURN_DECAY)
        loss = Squares(((targets[rows, np.newaxis] - centre) / unit).astype(np.float32))
        train(network, inputs, loss, runs.episodes[rows] % _CHECKED_ONE_IN == 0, steps, rng)
    return features, float(centre), float(unit)


def _share(sample: Sample, changes: FloatArray, misses: FloatArray) -> float:
    """How much of the changes to make, by the regression of the held-out misses on them.

    Returns are noisy, so this is the slope's posterior mean under a uniform prior from 0 to 1.
    """
    weights = changes / (changes @ changes or 1)
    slope = float(weights @ misses)
    error = sample.weighted_sum(weights, misses - slope * changes).standard_error
    shares = np.linspace(0, 1, 201)
    return float(shares @ softmax(-0.5 * ((shares - slope) / (error + 1e-9)) ** 2))
