"""The settings in an rl-zoo3 run folder, read without running anything in them."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym

from gym_lstd.errors import FileFormatError, InvalidInputError, MissingExtraError, UnsupportedError

Wrapper = gym.Wrapper[Any, Any, Any, Any]

# Where the wrappers that older runs name are found today, in the order to try.
_MOVED = {
    r"(utils|rl_zoo3?)\.wrappers\.(?=TimeFeatureWrapper$)": "sb3_contrib.common.wrappers.",
    r"(utils|rl_zoo)\.wrappers\.": "rl_zoo3.wrappers.",
    r"gym\.wrappers\.(\w+\.)?": "gymnasium.wrappers.",
}


@dataclass(frozen=True)
class _PythonObject:
    """Stands for a YAML value that only running code could build."""

    tag: str


class ZooRun:
    """`folder` holds the models, and its subfolder `settings` the configuration and statistics."""

    def __init__(self, settings: Path) -> None:
        self.folder = settings.parent
        self.final_model = self.folder / f"{settings.name}.zip"
        self._config = _read_yaml(settings / "config.yml")
        self._args = _read_yaml(settings / "args.yml") if (settings / "args.yml").exists() else {}
        env_id = self._args.get("env")
        self.env_id = env_id if isinstance(env_id, str) else settings.name
        self.packages: list[str] = self._args.get("gym_packages") or []
        self.n_frames: int = self._config.get("frame_stack") or 1
        # The pickle holds the options of `normalize`, so a string of them need not be evaluated.
        self.statistics = settings / "vecnormalize.pkl" if self._config.get("normalize") else None

    @classmethod
    def find(cls, folder: Path) -> "ZooRun | None":
        """The run in `folder`, if it is one."""
        found = [
            settings
            for settings in (config.parent for config in folder.glob("*/config.yml"))
            if (settings / "args.yml").exists() or Path(f"{settings}.zip").exists()
        ]
        return cls(found[0]) if len(found) == 1 else None

    def env_kwargs(self) -> dict[str, object]:
        kwargs = {**(self._config.get("env_kwargs") or {}), **(self._args.get("env_kwargs") or {})}
        _require_plain(kwargs, "env_kwargs")
        return kwargs

    def env_wrappers(self) -> tuple[Callable[..., Wrapper], ...]:
        named = self._wrappers("env_wrapper")
        # As in the zoo, a Monitor counts the game's own score beneath clipped rewards and lost lives.
        if any(name.endswith(".AtariWrapper") for name, _ in named):
            named.insert(0, ("stable_baselines3.common.monitor.Monitor", {}))
        return tuple(partial(_wrapper_class(name), **kwargs) for name, kwargs in named)

    def require_no_vec_wrappers(self) -> None:
        names = [name for name, _ in self._wrappers("vec_env_wrapper") if not name.endswith(".VecMonitor")]
        if names:
            raise UnsupportedError(
                f"The run was trained with the vec_env_wrapper {', '.join(names)}, which cannot be applied "
                "to this source. Build the VecEnv with that wrapper, and pass it as the source."
            )

    def _wrappers(self, key: str) -> list[tuple[str, dict[str, Any]]]:
        entries = self._config.get(key) or []
        _require_plain(entries, key)
        return [
            next(iter(entry.items())) if isinstance(entry, dict) else (entry, {})
            for entry in (entries if isinstance(entries, list) else [entries])
        ]


def _wrapper_class(name: str) -> Callable[..., Wrapper]:
    moved = [re.sub(old, new, name) for old, new in _MOVED.items() if re.match(old, name)]
    # A user's own `utils.wrappers` comes before the zoo's old module of that name.
    for place in moved if name.startswith("gym.") else [name, *moved]:
        with suppress(ImportError, AttributeError, ValueError):
            wrapper: Callable[..., Wrapper] = resolve_name(place)
            return wrapper
    raise InvalidInputError(
        f"The run was trained with the wrapper {name}, which cannot be imported. Install the package "
        f"{place.partition('.')[0]}, or make the wrapped environment yourself and pass it as the source."
    )


def _require_plain(value: object, key: str) -> None:
    if isinstance(value, _PythonObject):
        raise UnsupportedError(
            f"The run's {key} holds the Python object {value.tag}, which is not rebuilt from YAML. "
            "Make the environment yourself, and pass it as the source."
        )
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            _require_plain(part, key)


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        import yaml
    except ModuleNotFoundError as error:
        raise MissingExtraError("sb3", "Reading an rl-zoo3 folder") from error

    class Loader(yaml.SafeLoader):
        pass

    def construct(loader: Loader, tag: str, node: Any) -> Any:
        if tag == "tuple":
            return tuple(loader.construct_sequence(node, deep=True))
        if tag == "object/apply:collections.OrderedDict":
            return dict(*loader.construct_sequence(node, deep=True))
        return _PythonObject(tag)

    Loader.add_multi_constructor("tag:yaml.org,2002:python/", construct)
    try:
        return dict(yaml.load(path.read_bytes(), Loader))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise FileFormatError(
            f"{path} is not a table of rl-zoo3 settings. Restore it from the run."
        ) from error
