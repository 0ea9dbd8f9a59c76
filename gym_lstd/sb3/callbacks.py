"""What the training callbacks need of Stable-Baselines3."""

import io
import pickle
import time
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from gym_lstd.sb3.vec_env import Wrappers
from gym_lstd.storage.files import replacing

__all__ = [
    "EvalCallback",
    "VecEnv",
    "feed_vec_monitor",
    "reward_threshold",
    "save_with_statistics",
    "sync_statistics",
]


def sync_statistics(model: BaseAlgorithm, eval_env: VecEnv) -> None:
    """Copy what the training run's VecNormalize has learnt to that of `eval_env`, if both have one."""
    training, evaluating = model.get_vec_normalize_env(), unwrap_vec_normalize(eval_env)
    if training and evaluating:
        for name in {"obs_rms", "ret_rms"} & set(vars(training)):
            setattr(evaluating, name, deepcopy(getattr(training, name)))


def feed_vec_monitor(
    env: VecEnv, returns: Sequence[float], lengths: Sequence[int], infos: Sequence[Mapping[str, object]]
) -> None:
    """Tell an outer VecMonitor of episodes that were played beneath it."""
    if (monitor := Wrappers(env).monitor) is None:
        return
    monitor.episode_count += len(returns)
    for paid, length, info in zip(returns, lengths, infos, strict=True):
        row = {"r": np.float32(paid), "l": length, "t": round(time.time() - monitor.t_start, 6)}
        if monitor.results_writer:
            monitor.results_writer.write_row(row | {key: info[key] for key in monitor.info_keywords})  # type: ignore[arg-type]


def reward_threshold(callbacks: Iterable[BaseCallback | None]) -> float:
    """The least at which any of these, or any that they hold, would stop training; infinite if none would."""
    return min(
        (
            min(getattr(one, "reward_threshold", np.inf), reward_threshold(getattr(one, "callbacks", ())))
            for one in callbacks
        ),
        default=np.inf,
    )


def save_with_statistics(model: BaseAlgorithm, path: Path) -> None:
    """Save `name.zip`, and beside it `name_vecnormalize.pkl` if the model trains under VecNormalize."""
    statistics, wrapper = path.with_name(f"{path.stem}_vecnormalize.pkl"), model.get_vec_normalize_env()
    saved = io.BytesIO()
    model.save(saved)
    with replacing(path) as file:
        file.write(saved.getvalue())
        if wrapper is None:
            statistics.unlink(missing_ok=True)  # an earlier run's would be taken for this model's
        else:
            with replacing(statistics) as beside:
                pickle.dump(wrapper, beside)
