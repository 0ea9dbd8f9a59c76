"""What the training callbacks need of Stable-Baselines3."""

import io
import pickle
from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import VecEnv

from gym_lstd.storage.files import replacing

__all__ = ["EvalCallback", "VecEnv", "save_with_statistics"]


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
