"""SB3's files: models, pickled statistics and buffers. Loading any of them runs the code in it."""

import base64
import inspect
import io
import json
import re
import zipfile
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import BaseBuffer

from gym_lstd.errors import FileFormatError, InvalidInputError, MissingExtraError
from gym_lstd.policies import seeded_global_random
from gym_lstd.sb3.networks import is_stock
from gym_lstd.sb3.old_gym import Unpickler
from gym_lstd.sb3.zoo import ZooRun

_Kind = TypeVar("_Kind")

_CORE = ("A2C", "DDPG", "DQN", "PPO", "SAC", "TD3")
_CONTRIB = ("ARS", "CrossQ", "MaskablePPO", "QRDQN", "RecurrentPPO", "TQC", "TRPO")

# A file does not name its algorithm. It is the first here whose fields it has.
_TELLING_FIELDS = {
    "TRPO": {"cg_damping"},
    "PPO": {"clip_range"},
    "A2C": {"gae_lambda"},
    "TQC": {"top_quantiles_to_drop_per_net"},
    "CrossQ": {"target_entropy", "policy_delay"},
    "SAC": {"target_entropy"},
    "TD3": {"target_noise_clip"},
    "QRDQN": {"exploration_rate", "n_quantiles"},
    "DQN": {"exploration_rate"},
    "ARS": {"n_delta"},
}

# Only training needs these. As saved they would reseed the process, allocate a whole buffer, ask for an
# environment (HER) or a GPU, or unpickle schedules, which often fails under another version of Python.
_NOT_FOR_EVALUATION: dict[str, Any] = {
    "seed": None,
    "verbose": 0,
    "buffer_size": 1,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
    "learning_rate": 0.0,
    "lr_schedule": None,
    "clip_range": 0.2,
    "clip_range_vf": None,
    "optimize_memory_usage": False,
    "action_noise": None,
    "exploration_schedule": None,
    "delta_std": 0.0,
    "delta_std_schedule": None,
    "weights": None,
}


class SavedModel:
    """A model on disk, to pass wherever a policy is taken. A bare path means `SavedModel(path)`.

    Args:
        path: a .zip from `model.save`, with or without its suffix, or an rl-zoo3 run folder.
        algorithm: a name such as "PPO", or a class. By default it is read from the file.

    Attributes:
        from_old_gym: whether `load` found the spaces of the `gym` package that came before Gymnasium.
    """

    def __init__(self, path: str | PathLike[str], algorithm: str | type | None = None) -> None:
        self.path = Path(path).expanduser()
        self.algorithm = algorithm
        self.from_old_gym = False
        self.zoo = ZooRun.find(self.path) if self.path.is_dir() else None
        if self.zoo:
            self.path = self.zoo.final_model
        elif not self.path.is_file() and Path(f"{self.path}.zip").is_file():
            self.path = Path(f"{self.path}.zip")
        if not self.path.is_file():
            folder = self.path if self.path.is_dir() else self.path.parent
            nearby = ", ".join(sorted(file.name for file in folder.glob("*.zip"))[:5])
            raise InvalidInputError(
                f"There is no model at {self.path}. Pass a .zip from model.save, or an rl-zoo3 run folder."
                + (f" {folder} holds {nearby}." if nearby else "")
            )
        self.zoo = self.zoo or ZooRun.find(self.path.resolve().parent)

    def load(self) -> BaseAlgorithm:
        """The SB3 model, on the CPU and fit for evaluation only."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                fields = dict(json.loads(archive.read("data")))
        except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
            raise FileFormatError(
                f"{self.path} is damaged or not a Stable-Baselines3 model. Pass a .zip from model.save."
            ) from error
        algorithm = _algorithm_class(self.algorithm or _detect_algorithm(fields, self.path))
        try:
            with seeded_global_random(np.random.default_rng(0)):
                model = _without_optimizers(algorithm).load(
                    self.path, device="cpu", custom_objects=_NOT_FOR_EVALUATION | self._spaces(fields)
                )
                model.__class__ = algorithm
                return model
        except ModuleNotFoundError as error:
            raise _missing_module(self.path, error) from error
        except Exception as error:  # unpickling can raise anything
            raise FileFormatError(
                f"{self.path} does not load as {algorithm.__name__} ({type(error).__name__}: {error}). Check "
                "that the file is whole and its custom classes can be imported, or name its algorithm."
            ) from error

    def _spaces(self, fields: dict[str, Any]) -> dict[str, object]:
        found = {}
        for name in ("observation_space", "action_space"):
            unpickler = Unpickler(io.BytesIO(base64.b64decode(fields[name][":serialized:"])))
            found[name] = unpickler.load()
            self.from_old_gym |= unpickler.met_gym
        return found

    def own_statistics(self) -> Path | None:
        """The VecNormalize file that is known to have been saved with this very model."""
        if (beside := self.path.with_name(f"{self.path.stem}_vecnormalize.pkl")).exists():
            return beside
        checkpoint = re.fullmatch(r"(.*)_(\d+_steps)", self.path.stem)
        if checkpoint:
            path = self.path.with_name(f"{checkpoint[1]}_vecnormalize_{checkpoint[2]}.pkl")
            return path if path.exists() else None
        if not (self.zoo and self.zoo.statistics and self.zoo.statistics.exists()):
            return None
        # The zoo writes the file with each best model, and again with the final one.
        owner = self.zoo.final_model.name if self.zoo.final_model.exists() else "best_model.zip"
        return self.zoo.statistics if self.path.name == owner else None

    def nearby_statistics(self) -> list[Path]:
        """VecNormalize files that may belong to this model or to another."""
        if self.zoo:
            return [path for path in [self.zoo.statistics] if path and path.exists()]
        return sorted(path for path in self.path.parent.glob("*.pkl") if "norm" in path.name.lower())


class _NoOptimizer:
    def __init__(self, *_: object, **__: object) -> None: ...

    def load_state_dict(self, *_: object, **__: object) -> None: ...


def _without_optimizers(algorithm: type[BaseAlgorithm]) -> type[BaseAlgorithm]:
    """A subclass whose stock policies build no optimizer, as torch's first takes a second to import."""

    def setup_model(model: Any) -> None:
        policy = model.policy_class
        stock = is_stock(algorithm) and is_stock(policy)
        if stock and "optimizer_class" in inspect.signature(policy).parameters:
            model.policy_kwargs = {**model.policy_kwargs, "optimizer_class": _NoOptimizer}
        algorithm._setup_model(model)

    return type(algorithm.__name__, (algorithm,), {"_setup_model": setup_model})


def _detect_algorithm(fields: dict[str, Any], path: Path) -> str:
    policy_class = str(fields.get("policy_class"))
    if "sb3_contrib.common.maskable" in policy_class:
        return "MaskablePPO"
    if "sb3_contrib.common.recurrent" in policy_class or "_last_lstm_states" in fields:
        return "RecurrentPPO"
    if fields.get("policy_delay") == 1 and fields.get("target_noise_clip") == 0:
        return "DDPG"
    for name, telling in _TELLING_FIELDS.items():
        if telling <= fields.keys():
            return name
    raise FileFormatError(
        f"Cannot tell which algorithm saved {path}. Name it: gym_lstd.sb3.SavedModel(path, algorithm=...)."
    )


def _algorithm_class(algorithm: str | type) -> type[BaseAlgorithm]:
    if isinstance(algorithm, type):
        return algorithm
    name = {name.lower(): name for name in _CORE + _CONTRIB}.get(str(algorithm).lower())
    if name is None:
        raise InvalidInputError(
            f"{algorithm!r} is not an algorithm. Use one of {', '.join(_CORE + _CONTRIB)}."
        )
    try:
        package = import_module("stable_baselines3" if name in _CORE else "sb3_contrib")
    except ModuleNotFoundError as error:
        raise MissingExtraError("sb3", f"Loading a {name} model") from error
    found: type[BaseAlgorithm] = getattr(package, name)
    return found


def _missing_module(path: Path, error: ModuleNotFoundError) -> FileFormatError:
    return FileFormatError(
        f"{path} holds a class from the module {error.name!r}, which cannot be imported. Install the package "
        "that has it, or put the folder of your own module on the Python path."
    )


def load_pickle(path: str | PathLike[str], kind: type[_Kind], saved_by: str) -> _Kind:
    """The object of class `kind` in a file that the method `saved_by` wrote."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InvalidInputError(f"There is no file {file}. Pass one from {saved_by}.")
    try:
        with file.open("rb") as stream:
            loaded: _Kind = Unpickler(stream).load()
    except ModuleNotFoundError as error:
        raise _missing_module(file, error) from error
    except Exception as error:  # unpickling can raise anything
        raise FileFormatError(
            f"{file} does not load ({type(error).__name__}: {error}). Pass a whole file from {saved_by}."
        ) from error
    if not issubclass(type(loaded), kind):
        raise FileFormatError(f"{file} holds a {type(loaded).__name__}. Pass a file from {saved_by}.")
    return loaded


def load_replay_buffer(path: Path) -> BaseBuffer:
    return load_pickle(path, BaseBuffer, "model.save_replay_buffer")  # type: ignore[type-abstract]
