"""Objects as JSON records beside named arrays, and back. Only what `kinds` lists passes either way."""

import inspect
import math
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_lstd.errors import UnsupportedError
from gym_lstd.policies import Policy
from gym_lstd.spaces import Space
from gym_lstd.storage.kinds import KINDS, VERSION, kind_of
from gym_lstd.storage.migrations import upgraded


@dataclass(eq=False)
class OwnCode:
    """The place of a user's callable, which the argument of `load` named here fills.

    Attributes:
        index: which of the callables in that argument it is.
        action_space: that of the policy, if the callable is a policy's network.
    """

    argument: str
    index: int
    name: str
    action_space: Space | None
    function: Any = field(default=None, init=False)

    def __call__(self, observations: Any) -> Any:
        return self.function(observations)


class Encoder:
    """Gathers the arrays and users' callables that it meets. An array is named for its first place."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self.own: list[OwnCode] = []

    def encode(self, value: Any, place: tuple[str, ...] = ()) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"kind": "float", "text": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.dtype):
            return value.name
        if isinstance(value, np.ndarray) and not kind_of(value):
            name = next((name for name, seen in self.arrays.items() if seen is value), ".".join(place))
            self.arrays[name] = value
            return {"kind": "array", "name": name}
        if kind := kind_of(value):
            return self._record(kind, {key: getattr(value, key) for key in KINDS[kind].fields}, place)
        if callable(value):
            return self._own_code(value, place)
        if isinstance(value, Mapping):
            keys, values = (self._each(list(part), place) for part in (value, value.values()))
            return {"kind": "dict", "keys": keys, "values": values}
        if isinstance(value, Sequence):
            items = self._each(value, place)
            return {"kind": "tuple", "items": items} if isinstance(value, tuple) else items
        raise UnsupportedError(
            f"Cannot save the {type(value).__name__} at {'.'.join(place)}. Put numbers, text or arrays there."
        )

    def _each(self, values: Sequence[Any], place: tuple[str, ...]) -> list[Any]:
        return [self.encode(value, (*place, str(i))) for i, value in enumerate(values)]

    def _record(self, kind: str, fields: dict[str, Any], place: tuple[str, ...]) -> dict[str, Any]:
        return {"kind": kind} | {key: self.encode(value, (*place, key)) for key, value in fields.items()}

    def _own_code(self, function: Any, place: tuple[str, ...]) -> Any:
        if any(cls.__name__ == "FeatureMap" for cls in type(function).__mro__) and place[-1] != "function":
            fields = {"function": function, "columns": function.names, "batched": True}
            return self._record("function", fields, place)
        own = next((own for own in self.own if own.function is function), None)
        if own is None:
            name = getattr(function, "__name__", type(function).__name__)
            owner = getattr(function, "__self__", None)
            if isinstance(owner, Policy) and name == "network_features":
                own = OwnCode("policy", 0, owner.description, getattr(owner, "action_space", None))
            else:
                argument = "available" if place == ("available",) else "features"
                own = OwnCode(argument, sum(own.argument == argument for own in self.own), name, None)
            own.function = function
            self.own.append(own)
        return self.encode(own, place)


class Decoder:
    """Builds objects from records. A malformed record raises whichever error its first use meets."""

    def __init__(self, array: Callable[[str], NDArray[Any]], version: int = VERSION) -> None:
        self._array, self._version = array, version
        self.own: list[OwnCode] = []

    def decode(self, record: Any) -> Any:
        if isinstance(record, list):
            return [self.decode(item) for item in record]
        if not isinstance(record, dict):
            return record
        fields = {key: self.decode(value) for key, value in record.items()}
        name, fields = upgraded(fields.pop("kind"), fields, self._version)
        match name:
            case "float":
                return float(fields["text"])
            case "array":
                return self._array(fields["name"])
            case "tuple":
                return tuple(fields["items"])
            case "dict":
                return dict(zip(fields["keys"], fields["values"], strict=True))
        kind = KINDS.get(name)
        if kind is None or not set(fields) <= set(kind.fields):
            raise ValueError(f"the format has no {name!r} with the fields {', '.join(fields)}")
        if name == "dict_space":
            # Gymnasium sorts the keys of a plain dict, and the order of the features follows theirs.
            fields["spaces"] = OrderedDict(fields["spaces"])
        if name == "discrete" and "dtype" not in inspect.signature(kind.cls).parameters:
            fields.pop("dtype", None)  # before Gymnasium 1.2 it is always int64
        built = kind.cls(**fields)
        if isinstance(built, OwnCode):
            self.own.append(built)
        return built
