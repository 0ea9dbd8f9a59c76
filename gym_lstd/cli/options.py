"""The options that commands share, and their conversion to the library's arguments."""

import os
import pkgutil
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from gym_lstd.errors import InvalidInputError

POLICY_HELP = (
    "A Stable-Baselines3 .zip or rl-zoo3 run folder (loading it runs the code in it), a policy saved by "
    "lspi, or module:name for a function of one observation."
)
_CODE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")

OnePolicy = Annotated[str | None, Argument(metavar="POLICY", help=POLICY_HELP, show_default=False)]
Env = Annotated[
    str | None, Option(metavar="ID", help="An environment id, or module:EnvId. By default a zoo run's own.")
]
Data = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="Logged data instead of --env: a .npz, a Minari dataset's folder or id, or a Stable-Baselines3 "
        "replay buffer's .pkl (loading it runs the code in it).",
    ),
]
EnvKwargs = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="An argument of the environment; repeat it, or give one JSON object."),
]
Gamma = Annotated[float | None, Option(metavar="G", help="The discount. By default the model's.")]
Steps = Annotated[int | None, Option(metavar="N", help="Steps to run in the environment.  [default: 10000]")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Deterministic = Annotated[
    bool, Option("--deterministic", help="Use the model's most likely action instead of sampling.")
]
VecNormalize = Annotated[
    Path | None, Option(metavar="FILE", help="The model's VecNormalize statistics (loading runs code too).")
]
NoVecNormalize = Annotated[bool, Option("--no-vec-normalize", help="The model takes raw observations.")]
Algorithm = Annotated[
    str | None,
    Option(metavar="NAME", help="The model's algorithm, such as PPO. By default read from the file."),
]
Features = Annotated[
    str,
    Option(metavar="NAME", help="auto, network (a model's last hidden layer), or module:name for your own."),
]
Level = Annotated[float, Option(metavar="P", min=0.01, max=0.999999, help="The confidence of intervals.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Workers; -1 for all cores. The result is the same.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]
Force = Annotated[bool, Option("--force", help="Replace an output file even if it is of another kind.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]


@dataclass
class Invocation:
    arguments: list[str]
    traceback: bool = False


def given(**options: Any) -> dict[str, Any]:
    """The options that were passed, so that the library's defaults hold for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def _allow_local_imports() -> None:
    """Let modules in the working folder be found, after every installed one. Only for users who name code."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def _named_code(name: str) -> Any:
    _allow_local_imports()
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise InvalidInputError(
            f"Cannot import {name}: {error}. Write module:name, for a module installed or in this folder."
        ) from error


def as_policy(name: str | None, algorithm: str | None) -> Any:
    from gym_lstd import storage

    if name is not None and _CODE.fullmatch(name) and not Path(name).exists():
        policy = _named_code(name)
    elif name is None or name.endswith(".npz") or storage.is_saved(name):
        policy = name
    else:
        from gym_lstd.sb3 import SavedModel

        _allow_local_imports()  # for the classes and wrappers that a model names
        return SavedModel(name, algorithm)
    if algorithm:
        raise BadParameter("--algorithm applies to a Stable-Baselines3 file only.")
    return policy


def as_features(name: str) -> Any:
    if name in ("auto", "network"):
        return name
    if not _CODE.fullmatch(name):
        raise BadParameter(f"--features is {name!r}. Pass auto, network or module:name.")
    return _named_code(name)


def as_source(env: str | None, data: Path | None, *policies: Any) -> str | Path | None:
    """The one source that was given. None stands for a zoo run's own environment."""
    if env is not None and data is not None:
        raise BadParameter("Pass --env or --data, not both.")
    if env is None and data is None and not (policies and all(getattr(p, "zoo", None) for p in policies)):
        raise BadParameter("There is nothing to take steps from. Pass --env, or --data where it applies.")
    if env is not None and ":" in env:
        _allow_local_imports()
    return data if env is None else env


def as_statistics(path: Path | None, raw: bool) -> Path | bool | None:
    if path and raw:
        raise BadParameter("Pass --vec-normalize or --no-vec-normalize, not both.")
    return False if raw else path
