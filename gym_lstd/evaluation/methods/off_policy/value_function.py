"""The value function that a committee of models gives a target."""

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.evaluation.fitting.fit import examples_of
from gym_lstd.evaluation.methods.off_policy.committee import N_FOLDS, Assessment, Committee, novel_states
from gym_lstd.evaluation.methods.off_policy.imagination import Imagined, reach
from gym_lstd.evaluation.methods.off_policy.values import TRACE, ImaginedValue, fit_imagined_value
from gym_lstd.evaluation.state_errors import POOL, StateErrors
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.models import QUICK, Effort, roll_out
from gym_lstd.models.columns import Encoder, as_matrix, limits
from gym_lstd.models.features import LearnedAdvantage, LearnedFeatures
from gym_lstd.models.losses import Squares
from gym_lstd.models.perceptron import Perceptron, train
from gym_lstd.policies import Policy, seeded_global_random

_ROUNDS = [Effort((64, 64, 64), 100 * passes, passes) for passes in (3, 3, 10)]
_BRANCH_STEPS = 25
_MARGIN = 0.1  # of the range of imagined returns
_MOST_PAIRS = 20_000


def value_function(
    committee: Committee, assessment: Assessment, target: Policy, doubt: float, rng: np.random.Generator
) -> ValueFunction:
    """Fitted to all the models' episodes, and to short ones from logged states so that it holds there too.

    Args:
        doubt: the variance of the models' own error.
    """
    log, estimand = committee.log, assessment.imagined.estimand
    length = min(_BRANCH_STEPS, reach(estimand))
    count = min(committee.n_steps // (3 * length), len(log)) // N_FOLDS + 1
    roots = spaces.take(log.observations, rng.integers(len(log), size=N_FOLDS * count))
    with seeded_global_random(rng):
        branches = roll_out(committee.models, target, roots, length, rng, np.arange(N_FOLDS).repeat(count))
    imagined = assessment.imagined.with_branches(branches)
    encoder = max((model.state for model in committee.models), key=lambda state: state.width)
    value = fit_imagined_value(imagined, encoder, _ROUNDS, rng)

    checked = value.held_out[:POOL]
    rows = imagined.rows[checked]
    returns = imagined.returns_beyond(
        value(imagined.rows[imagined.cut].next_observations, imagined.left_at_cuts)
    )
    misses = returns[checked] - value(rows.observations, imagined.steps_left[checked])
    unsupported = novel_states(committee.models[0], rows.observations, rng)
    margin = _MARGIN * np.ptp(returns)
    return ValueFunction(
        features=value.features,
        coef=value.fit.coef,
        intercept=value.fit.intercept,
        bounds=(float(returns.min() - margin), float(returns.max() + margin)),
        gamma=estimand.gamma,
        observation_space=log.observation_space,
        start=None,
        diagnostics=assessment.diagnostics,
        lam=value.fit.lam,
        residual=value.fit.residual,
        trace=TRACE,
        curve=value.curve,
        advantage=_advantage(committee, imagined, value, encoder, rng),
        importance=np.abs(value.fit.coef) * value.features(imagined.states(checked)).std(axis=0),
        examples=examples_of(rows.observations),
        settings={},
        horizon=estimand.horizon,
        errors=StateErrors.of_misses(encoder, rows.observations, misses, rows.episodes, doubt, unsupported),
        policy=target,
    )


def _advantage(
    committee: Committee, imagined: Imagined, value: ImaginedValue, state: Encoder, rng: np.random.Generator
) -> LearnedAdvantage:
    """A network fitted to what the models expect of each logged action, beyond the value of its state."""
    log, estimand, folds = committee.log, imagined.estimand, committee.folds

    def gains(member: int) -> FloatArray:
        left = np.full(len(folds[member].rows), estimand.horizon or np.inf)
        expected = folds[member].action_values(value, estimand.gamma, left)
        return np.asarray(expected - value(folds[member].batch.observations, left))

    members = range(int(np.ceil(min(_MOST_PAIRS / len(folds[0].rows), N_FOLDS))))
    rows, targets = (
        np.concatenate([folds[k].rows for k in members]),
        np.concatenate([gains(k) for k in members]),
    )
    matrix = as_matrix(spaces.take((log.observations, log.actions), rows))
    discrete = np.concatenate([limits(space)[2] for space in (log.observation_space, log.action_space)])
    actions = np.arange(len(limits(log.observation_space)[2]), len(discrete))
    encoder, unit = Encoder.of(matrix, discrete, np.append(state.columns, actions)), float(targets.std() or 1)
    network = Perceptron.random([encoder.width, *QUICK.hidden, 1], rng)
    loss = Squares((targets[:, np.newaxis] / unit).astype(np.float32))
    train(network, encoder(matrix), loss, rng.random(len(rows)) < 0.15, QUICK.most_steps, rng)
    return LearnedAdvantage(LearnedFeatures(encoder, network.layers, None), unit, log.action_space)
