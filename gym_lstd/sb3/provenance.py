"""Which VecNormalize statistics a model must be run with."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.errors import GymLSTDError, InvalidInputError, UnsupportedError
from gym_lstd.sb3.files import SavedModel, load_pickle
from gym_lstd.sb3.frame_stack import parts
from gym_lstd.sb3.last_observation import log_odds_of_raw
from gym_lstd.sb3.preprocessing import Statistics
from gym_lstd.sb3.vec_env import Wrappers
from gym_lstd.spaces import Batch, Space
from gym_lstd.transitions import Transitions

# Statistics of fewer observations than this, and than the model has seen, are those of a new wrapper.
_FRESH_COUNT = 100
_COORDINATES = 24
_REMEDY = (
    "Pass the wrapper or its saved file as vec_normalize, or vec_normalize=False if the model takes raw "
    "observations."
)


def given_statistics(vec_normalize: object) -> Statistics | None:
    """The statistics that the user passed, as a wrapper or a path."""
    if vec_normalize is None or vec_normalize is False:
        return None
    if isinstance(vec_normalize, str | PathLike):
        return Statistics(load_pickle(vec_normalize, VecNormalize, "VecNormalize.save"))
    wrapper = unwrap_vec_normalize(vec_normalize) if isinstance(vec_normalize, VecEnv) else None
    if wrapper is None:
        raise InvalidInputError(
            f"vec_normalize is a {type(vec_normalize).__name__} with no VecNormalize in it. Pass that "
            "wrapper, the path of its saved file, or False for a model that takes raw observations."
        )
    return Statistics(wrapper)


def find_statistics(
    model: BaseAlgorithm | BasePolicy, saved: SavedModel | None, of_source: Statistics | None
) -> Statistics | None:
    """The model's own statistics, else those of the source. Needing some and having none is refused."""
    if saved and (own := saved.own_statistics()):
        return given_statistics(own)
    env = getattr(model, "env", None)
    found = [statistics for statistics in (env and Wrappers(env).statistics(), of_source) if statistics]
    for statistics in found:
        if statistics.count >= min(getattr(model, "num_timesteps", 0), _FRESH_COUNT):
            return statistics
    nearby = saved.nearby_statistics() if saved else []
    if found:
        reason = "The environment's VecNormalize is new, so its statistics are not those of training."
    elif spaces.is_discrete(model.observation_space):  # VecNormalize can only have scaled the rewards
        return None
    elif was_normalised(model, saved):
        reason = "The model was trained under VecNormalize, and its statistics are not saved in the model."
    elif nearby and not isinstance(model, OnPolicyAlgorithm):
        reason = "The model may have been trained under VecNormalize; an off-policy model does not record it."
    else:
        return None
    hint = f" {nearby[0]} may be the one, unless it was saved at another point in training." if nearby else ""
    raise UnsupportedError(f"{reason} {_REMEDY}{hint}")


def was_normalised(model: BaseAlgorithm | BasePolicy, saved: SavedModel | None) -> bool:
    """Whether there is proof that the model was trained under VecNormalize."""
    if saved and saved.zoo:
        return saved.zoo.statistics is not None
    raw, seen = getattr(model, "_last_original_obs", None), getattr(model, "_last_obs", None)
    if raw is None or isinstance(model, OnPolicyAlgorithm):
        return raw is not None
    # Off-policy models always keep both arrays, so only what the network last saw can tell.
    if seen is None:
        return False
    return any(spaces.leaves(spaces.map_parts(_was_altered, raw, seen, parts(model.observation_space))))


def _was_altered(raw: NDArray[Any], seen: NDArray[Any], space: Space) -> bool:
    if not isinstance(space, Box) or seen.dtype.kind != "f":
        return False
    if raw.shape != seen.shape:  # only VecNormalize keeps frames from before they were stacked
        return not np.isin(raw, seen).all()

    def within_bounds(array: NDArray[Any]) -> bool:
        return bool(np.all((space.low <= array) & (array <= space.high)))

    return raw.dtype != seen.dtype or within_bounds(raw) > within_bounds(seen)


@dataclass(frozen=True)
class Doubt:
    """A model may need normalised observations. Its last ones, beside rows from the source, can tell.

    Attributes:
        seen, before: the arrays of `log_odds_of_raw` for each part of the observation, by key.
        least_log_odds: below this, `error` is raised.
        ample_log_odds: above this, no more rows are needed.
    """

    seen: Mapping[str | None, FloatArray]
    before: Mapping[str | None, FloatArray]
    least_log_odds: float
    ample_log_odds: float
    error: GymLSTDError

    def log_odds_of_raw(self, rows: Transitions, starts: Batch) -> float:
        """Of the least likely part, since VecNormalize may have been told to scale only some."""
        samples = [_by_key(batch) for batch in (rows.observations, rows.next_observations, starts)]
        return min(
            log_odds_of_raw(seen, self.before.get(key), *(sample[key] for sample in samples))
            for key, seen in self.seen.items()
        )


def doubt_of_vec_normalize(model: object, saved: SavedModel | None) -> Doubt | None:
    """For an off-policy model that has left its environment, and so shows no more than its last step."""
    raw, seen = getattr(model, "_last_original_obs", None), getattr(model, "_last_obs", None)
    if raw is None or seen is None or getattr(model, "env", None) or (saved and saved.zoo):
        return None
    if spaces.map_parts(np.shape, raw) != spaces.map_parts(np.shape, seen):
        return None
    # VecNormalize gives float32, but in the days of the old gym package it gave float64.
    suspect = [np.float32, np.float64] if saved and saved.from_old_gym else [np.float32]
    dtypes = {key: part.dtype for key, part in (seen.items() if isinstance(seen, dict) else [(None, seen)])}
    parts_seen = {key: part for key, part in _by_key(seen).items() if dtypes[key] in suspect}
    if not parts_seen:
        return None
    error = UnsupportedError(
        "The model seems to have been trained under VecNormalize: the last observation that it saw is not "
        f"one that this source would have given it. {_REMEDY}"
    )
    # Most off-policy models are trained on raw observations, so they get the benefit of the doubt.
    return Doubt(parts_seen, _by_key(raw), least_log_odds=-1.5, ample_log_odds=4.0, error=error)


def doubt_of_wrapper(model: object, saved: SavedModel | None, bounded: Space) -> Doubt | None:
    """For a model with unbounded observations, as behind NormalizeObservation, and a source with bounds."""
    # Many environments had no bounds under the old gym package, and a zoo run lists its wrappers.
    if saved and (saved.from_old_gym or saved.zoo):
        return None
    error = InvalidInputError(
        f"The model's observations are unbounded and the source's are {bounded}, so it seems to have been "
        "trained behind a wrapper such as NormalizeObservation. Pass the environment with that wrapper, or "
        "vec_normalize=False if the model takes raw observations."
    )
    seen = getattr(model, "_last_obs", None)
    if seen is None:
        raise error
    # Here the spaces speak against the model, so it needs strong evidence.
    return Doubt(_by_key(seen), {}, least_log_odds=9.0, ample_log_odds=9.0, error=error)


def _by_key(batch: Batch) -> dict[str | None, FloatArray]:
    """Each array of a batch as rows of a few of its coordinates."""
    found = {}
    for key, part in batch.items() if isinstance(batch, dict) else [(None, batch)]:
        rows = np.asarray(part).reshape(len(part), -1)
        found[key] = rows[:, :: -(-rows.shape[1] // _COORDINATES)].astype(np.float64)
    return found
