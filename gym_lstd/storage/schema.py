"""Everything that a file may hold. A class enters the schema with `@stored`.

Released files must open in every later release, so the names of kinds and fields never change. When a class
gains a field, give that a default, list it in `@stored` and raise `VERSION`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from gymnasium import spaces

FORMAT = "gym_lstd"
VERSION = 2
ROOTS = ("transitions", "value_function", "lspi_policy", "evaluation")

T = TypeVar("T")
Builder = TypeVar("Builder", bound=Callable[..., object])


@dataclass(frozen=True)
class Kind:
    """A class, and the fields that are read from an instance and passed by name to build one."""

    cls: Callable[..., object]
    fields: tuple[str, ...]


KINDS: dict[str, Kind] = {}
RETIRED: dict[str, Kind] = {}


def stored(name: str, fields: str) -> Callable[[type[T]], type[T]]:
    """Let files hold a class under this name, by these space-separated fields."""

    def enter(cls: type[T]) -> type[T]:
        KINDS[name] = Kind(cls, tuple(fields.split()))
        return cls

    return enter


def migrates(name: str, fields: str) -> Callable[[Builder], Builder]:
    """Read a kind that is no longer written, with a function that builds what replaced it."""

    def enter(function: Builder) -> Builder:
        RETIRED[name] = Kind(function, tuple(fields.split()))
        return function

    return enter


stored("box", "low high shape dtype")(spaces.Box)
stored("discrete", "n start dtype")(spaces.Discrete)
stored("multi_discrete", "nvec start dtype")(spaces.MultiDiscrete)
stored("multi_binary", "n")(spaces.MultiBinary)
stored("tuple_space", "spaces")(spaces.Tuple)
stored("dict_space", "spaces")(spaces.Dict)
