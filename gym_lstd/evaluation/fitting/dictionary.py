"""What `features=` stands for: a table, the user's own map, or a dictionary designed from the data."""

from dataclasses import replace

import numpy as np
from gymnasium.spaces import Discrete

from gym_lstd import spaces
from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation.fitting.design import FOR_CROWDED, Dictionary, is_crowded
from gym_lstd.evaluation.fitting.pilots import best_pilot, design_bumps
from gym_lstd.evaluation.fitting.sample import Sample
from gym_lstd.features import FeatureMap, Flatten, Function, OneHot
from gym_lstd.features.auto import table_or_coordinates
from gym_lstd.features.base import FeaturesLike, as_feature_map
from gym_lstd.features.encodings import Lookup
from gym_lstd.policies import Policy
from gym_lstd.solvers import Estimator

_FEW_DIMENSIONS = 16
_LONG_TRACE = 0.9


def choose_method(
    sample: Sample,
    features: FeaturesLike,
    policy: Policy | None,
    solver: Estimator | None,
    trace: float | None,
    rng: np.random.Generator,
) -> tuple[Dictionary | FeatureMap, Estimator | None]:
    """A dictionary to select from, or bare indicators for a table; and the solver, if not the usual one."""
    batch, traces = sample.batch, [trace or 0.0]
    # Traces run through other actions than the target's, which only a stochastic target can bear.
    near_target = sample.on_policy or bool(sample.target and sample.target.variance.any())
    if trace is None and solver is None and near_target and sample.has_trajectories:
        traces.append(_LONG_TRACE)
    if isinstance(features, str) and features in ("auto", "network"):
        chosen = _automatic(sample, policy, features == "network", traces, rng)
    else:
        chosen = as_feature_map(features, batch.observations)
    if isinstance(chosen, Dictionary):
        return chosen, solver

    dictionary = Dictionary(chosen, chosen, traces[0])
    if solver is not None:
        return dictionary, solver
    has_few_actions = sample.target is None or sample.own or isinstance(batch.action_space, Discrete)
    if isinstance(getattr(chosen, "outer", chosen), OneHot | Lookup) and has_few_actions and not trace:
        return chosen, None
    if is_crowded(len(chosen.names), len(batch)):
        # Ridge pilots say little here, and only a sparse value can be found at all.
        return dictionary, FOR_CROWDED
    return best_pilot(sample, dictionary, traces).dictionary if traces[1:] else dictionary, None


def _automatic(
    sample: Sample, policy: Policy | None, network_only: bool, traces: list[float], rng: np.random.Generator
) -> Dictionary | FeatureMap:
    if (network := _network(sample, policy, network_only)) is not None:
        return design_bumps(sample, [network], traces, rng)
    steering = None if sample.target is None or sample.own else sample.target.mean
    found = table_or_coordinates(sample.batch, steering)
    if not isinstance(found, Flatten):
        return found
    # The screen may miss a faint link, so where that is cheap it competes with keeping everything.
    whole = replace(found, columns=None)
    rivals = (
        [whole] if len(found.names) < len(whole.names) <= max(_FEW_DIMENSIONS, 2 * len(found.names)) else []
    )
    return design_bumps(sample, [found, *rivals], traces, rng)


def _network(sample: Sample, policy: Policy | None, required: bool) -> FeatureMap | None:
    """The policy's own features, if they are asked for or the observations are images."""
    observations = sample.batch.observations
    if not required and not any(array.ndim == 4 for array in spaces.leaves(observations)):
        return None
    example = policy.network_features(spaces.take(observations, slice(1))) if policy else None
    if policy and example is not None:
        return Function(policy.network_features, [f"network[{unit}]" for unit in range(example.shape[1])])
    if required:
        raise UnsupportedError(
            "features='network' needs a Stable-Baselines3 model. Pass one, or other features."
        )
    return None
