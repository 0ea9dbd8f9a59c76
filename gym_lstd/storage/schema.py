"""Everything that a file may hold. A class enters the schema with `@stored`.

Released files must open in every later release, so the names of kinds and fields never change. When a class
gains a field, give that a default, list it in `@stored` and raise `VERSION`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from gymnasium import spaces

FORMAT = "gym_lstd"
VERSION = 1
ROOTS = ("transitions", "value_function", "lspi_policy")

T = TypeVar("T")


@dataclass(frozen=True)
class Kind:
    """A class, and the fields that are read from an instance and passed by name to build one."""

    cls: type
    fields: tuple[str, ...]


KINDS: dict[str, Kind] = {}


def stored(name: str, fields: str) -> Callable[[type[T]], type[T]]:
    """Let files hold a class under this name, by these space-separated fields."""

    def enter(cls: type[T]) -> type[T]:
        KINDS[name] = Kind(cls, tuple(fields.split()))
        return cls

    return enter


stored("box", "low high shape dtype")(spaces.Box)
stored("discrete", "n start dtype")(spaces.Discrete)
stored("multi_discrete", "nvec start dtype")(spaces.MultiDiscrete)
stored("multi_binary", "n")(spaces.MultiBinary)
stored("tuple_space", "spaces")(spaces.Tuple)
stored("dict_space", "spaces")(spaces.Dict)
