"""Events, metrics and the distribution of returns, from weighted real episodes."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.evaluation.answer import Answer
from gym_lstd.evaluation.on_policy.extremes import Extremes, allow_for_metric
from gym_lstd.evaluation.scores import effective_samples
from gym_lstd.inference import Estimate
from gym_lstd.inference.distribution import Distribution


def summarised(
    answer: Answer,
    returns: FloatArray,
    weights: FloatArray,
    units: IntArray,
    outcomes: Mapping[str, BoolArray],
    amounts: Mapping[str, FloatArray],
    extremes: Extremes,
) -> Answer:
    """The answer with what these episodes show."""
    weights, count = weights / weights.sum(), effective_samples(weights)

    def mean_of(values: BoolArray | FloatArray, units: IntArray = units) -> Estimate:
        mean = float(weights @ values)
        return Estimate.of_terms(mean, weights * (values - mean), units, count - 1)

    # Episodes of one cluster are worth fewer than their number, by the design effect.
    together, apart = (mean_of(returns, names).standard_error for names in (units, np.arange(len(units))))
    worth = count * (apart / together) ** 2 if apart < together < np.inf else count
    metrics = {
        name: allow_for_metric(mean_of(values), values, name, count) for name, values in amounts.items()
    }
    return replace(
        answer,
        distribution=Distribution(
            returns, weights, units, worth, extremes.below, extremes.above, extremes.bounds
        ),
        events={name: mean_of(happened).as_rate() for name, happened in outcomes.items()},
        metrics={name: estimate for name, (estimate, _) in metrics.items()},
        concerns=[*answer.concerns, *chain.from_iterable(concerns for _, concerns in metrics.values())],
    )
