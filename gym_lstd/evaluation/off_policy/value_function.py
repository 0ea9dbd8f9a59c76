"""The value function that a log's models give a target."""

from dataclasses import replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.evaluation.fitting.fit import examples_of
from gym_lstd.evaluation.off_policy.first_value import imagined_steps
from gym_lstd.evaluation.off_policy.model_score import ModelScore
from gym_lstd.evaluation.off_policy.next_value import branches, state_encoder
from gym_lstd.evaluation.off_policy.overlap import novel_states
from gym_lstd.evaluation.state_errors import POOL, StateErrors
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.models import QUICK, Effort
from gym_lstd.models.columns import Encoder, as_matrix
from gym_lstd.models.features import LearnedAdvantage, LearnedFeatures
from gym_lstd.models.imagination import reach
from gym_lstd.models.losses import Squares
from gym_lstd.models.perceptron import Perceptron, train
from gym_lstd.models.value import ImaginedValue, fit_imagined_value
from gym_lstd.policies import Policy
from gym_lstd.transitions import Transitions

_ROUNDS, _TRACE = [Effort((64, 64, 64), 100 * passes, passes) for passes in (3, 3, 10)], 0.9
_BRANCH_STEPS = 25
_MARGIN = 0.1  # of the range of imagined returns
_MOST_PAIRS, _DRAWS = 20_000, 4


def value_function(
    score: ModelScore, log: Transitions, target: Policy, rng: np.random.Generator
) -> ValueFunction:
    """Fitted to imagined episodes, and to short ones from logged states so that it holds there too.

    It reads the user's observations alone, and so averages over any history that the models take in.
    """
    fit, gamma, horizon = score.backups.fit, score.imagined.gamma, score.imagined.horizon
    length = min(_BRANCH_STEPS, reach(gamma, horizon))
    count = min(min(imagined_steps(fit)) // (2 * length), len(log)) + 1
    runs = branches(fit, fit.shown_to(target), rng.integers(len(log), size=count), length, rng)[0]
    whole = score.imagined.with_branches(runs, np.full(count, horizon or np.inf))
    imagined, encoder = whole.seen_through(fit.observed), state_encoder(fit, log.observations)
    value = fit_imagined_value(imagined, encoder, _ROUNDS, _TRACE, rng)

    checked, cut = value.held_out[:POOL], imagined.rows[imagined.cut]
    rows = imagined.rows[checked]
    returns = imagined.returns_beyond(
        value(cut.next_observations, imagined.steps_left[imagined.cut] - cut.durations)
    )
    misses = returns[checked] - value(rows.observations, imagined.steps_left[checked])
    unsupported = novel_states(fit, spaces.take(whole.rows.observations, checked), rng)
    margin = _MARGIN * np.ptp(returns)
    return ValueFunction(
        features=value.features,
        coef=value.fit.coef,
        intercept=value.fit.intercept,
        bounds=(float(returns.min() - margin), float(returns.max() + margin)),
        gamma=gamma,
        observation_space=log.observation_space,
        start=None,
        diagnostics=score.diagnostics,
        lam=value.fit.lam,
        residual=value.fit.residual,
        trace=_TRACE,
        curve=value.curve,
        advantage=_advantage(score, log, value, rng),
        importance=np.abs(value.fit.coef) * value.features(imagined.states(checked)).std(axis=0),
        examples=examples_of(rows.observations),
        settings={},
        horizon=horizon,
        errors=StateErrors.of_misses(
            encoder, rows.observations, misses, rows.episodes, score.model_variance, unsupported
        ),
        policy=target,
    )


def _advantage(
    score: ModelScore, log: Transitions, value: ImaginedValue, rng: np.random.Generator
) -> LearnedAdvantage:
    """A network fitted to what the models expect of each logged action, beyond the value of its state."""
    rows = np.sort(rng.permutation(len(log))[:_MOST_PAIRS])
    backups = score.backups if score.backups.fit.history else replace(score.backups, value=value)
    left = np.full(len(rows), score.imagined.horizon or np.inf)
    now = (
        backups.of_states(spaces.take(backups.fit.log.observations, rows), left)
        if backups.value
        else value(spaces.take(log.observations, rows), left)
    )
    targets = backups.expected(rows, left, _DRAWS, rng)[0] - now
    matrix = as_matrix(spaces.take((log.observations, log.actions), rows))
    encoder = Encoder.of_pairs(
        matrix, log.observation_space, log.action_space, value.features.encoder.columns
    )
    unit = float(targets.std() or 1)
    network = Perceptron.random([encoder.width, *QUICK.hidden, 1], rng)
    loss = Squares((targets[:, np.newaxis] / unit).astype(np.float32))
    train(network, encoder(matrix), loss, rng.random(len(rows)) < 0.15, QUICK.most_steps, rng)
    return LearnedAdvantage(LearnedFeatures(encoder, network.layers, None), unit, log.action_space)
