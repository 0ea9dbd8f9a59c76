"""From the options that name policies and sources to the library's arguments."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import BadParameter

from gym_lstd.cli.env_kwargs import as_env_kwargs
from gym_lstd.cli.flags import with_flags
from gym_lstd.cli.options import given
from gym_lstd.cli.own_code import allow_imports_from, named_code, names_code

if TYPE_CHECKING:
    from gym_lstd.data.inputs import SourceLike
    from gym_lstd.policies import PolicyLike
    from gym_lstd.sb3.zoo import ZooRun


@dataclass(frozen=True)
class Log:
    """`--data`, with the options that say how to read it."""

    path: str | None = None
    columns: Sequence[str] | None = None
    time_limit: int | None = None
    decimal: str | None = None
    encoding: str | None = None

    def keywords(self) -> dict[str, Any]:
        keywords = given(time_limit=self.time_limit, decimal=self.decimal, encoding=self.encoding)
        if self.columns:
            from gym_lstd.data.readers.roles import ROLES

            for entry in self.columns:
                role, _, names = entry.partition("=")
                if (role := role.strip().replace("-", "_")) not in ROLES or not names:
                    raise BadParameter(
                        f"--column is {entry!r}. Write ROLE=NAME, for one of {', '.join(ROLES)}."
                    )
                keywords[role] = [*keywords.get(role, ()), *(as_names(names) or ())]
        return {
            key: one[0] if isinstance(one, list) and len(one) == 1 else one for key, one in keywords.items()
        }

    def opened(self, quiet: bool) -> "SourceLike":
        """The log, or a stream of it if it is too large to hold."""
        from gym_lstd.data.readers.log import is_large, read_log

        if is_large(self.path):
            return read_log(self.path, stream=True, **self.keywords())
        log = read_log(self.path, stream=False, **self.keywords())
        if not quiet:
            print(with_flags(str(log)), end="\n\n", file=sys.stderr)
        return log


@dataclass(frozen=True)
class Inputs:
    """The options that say where steps come from and how models are played."""

    env: str | None
    env_kwargs: Sequence[str] | None
    log: Log = field(default_factory=Log)
    algorithm: str | None = None
    vec_normalize: Path | None = None
    no_vec_normalize: bool = False
    quiet: bool = False

    def __post_init__(self) -> None:
        if self.env is not None and self.log.path is not None:
            raise BadParameter("Pass --env or --data, not both.")
        if self.log.path is None and self.log != Log():
            raise BadParameter("--column, --time-limit, --decimal and --encoding apply to --data only.")
        if self.vec_normalize and self.no_vec_normalize:
            raise BadParameter("Pass --vec-normalize or --no-vec-normalize, not both.")
        if self.env is not None and ":" in self.env:
            allow_imports_from()

    @property
    def files(self) -> list[Path | str | None]:
        return [self.log.path, self.vec_normalize]

    def policy(self, name: str | None) -> "PolicyLike":
        from gym_lstd import storage

        policy: PolicyLike
        if name is None or name.endswith(".npz") or storage.is_saved(name):
            policy = name
        elif names_code(name):
            policy = named_code(name)
        elif not _exists(name) and re.match(r"\w+=", name):
            raise BadParameter(
                "A POLICY looks like KEY=VALUE. Repeat --env-kwargs or --column before each one."
            )
        elif self.log.path and not _exists(name) and not re.search(r"[/\\]|\.zip$", name):
            policy = as_names(name) if "," in name else name
        else:
            from gym_lstd.sb3 import SavedModel

            allow_imports_from()  # for the classes and wrappers that a model names
            return SavedModel(name, self.algorithm)
        if self.algorithm:
            raise BadParameter("--algorithm applies to a Stable-Baselines3 file only.")
        return policy

    def source(self, *policies: "PolicyLike") -> "SourceLike":
        """The one source that was given. None stands for a zoo run's own environment."""
        if self.log.path is not None:
            return self.log.opened(self.quiet)
        if self.env is None and not (policies and all(map(zoo_of, policies))):
            raise BadParameter("There is nothing to take steps from. Pass --env, or --data where it applies.")
        return self.env

    def sources(self, policy: "PolicyLike") -> "Iterator[SourceLike]":
        """The source as often as it is needed. A stream is used up, so it is opened again each time."""
        source = self.source(policy)
        while True:
            yield source
            if isinstance(source, Iterator):
                source = self.source(policy)

    def env_id(self, policy: "PolicyLike") -> str | None:
        zoo = zoo_of(policy) if self.log.path is None else None
        return self.env or (zoo.env_id if zoo else None)

    def keywords(self, policy: "PolicyLike") -> dict[str, Any]:
        """What every call of the library takes."""
        return {
            "vec_normalize": False if self.no_vec_normalize else self.vec_normalize,
            "env_kwargs": as_env_kwargs(self.env_kwargs, self.env_id(policy)),
            "progress": False if self.quiet else None,
        }


def zoo_of(policy: "PolicyLike") -> "ZooRun | None":
    return getattr(policy, "zoo", None)


def as_names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def as_features(name: str) -> Any:
    if name in ("auto", "network"):
        return name
    if not names_code(name):
        raise BadParameter(f"--features is {name!r}. Pass auto, network or module:name.")
    return named_code(name)


def _exists(name: str) -> bool:
    return any(Path(f"{name}{suffix}").expanduser().exists() for suffix in ("", ".zip"))
