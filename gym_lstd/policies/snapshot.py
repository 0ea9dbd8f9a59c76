"""The state that a user's function or object can reach, so that it can be tried out and left as it was."""

import io
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np
from gymnasium import Space

from gym_lstd.policies.randomness import Generator, as_controls

_MOST_OBJECTS = 20_000
_LONGEST_ARRAY = 1_000_000  # past these, it is a table or a replay buffer rather than an episode's memory
_NEAR = 2  # steps from a function to what it names, or from a bound method to its object's attributes
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_ATOMS = (int, float, complex, str, bytes, type(None), np.generic, ModuleType)
_STORAGE = (GetSetDescriptorType, MemberDescriptorType)
_UNSET = object()


class Snapshot:
    """What `root` holds now: attributes, closures, the globals that it names, containers and arrays.

    Attributes:
        generators: the random generators among them. Their progress does not count as a change.
        holds_iterator: whether it holds an iterator, whose place can be neither read nor put back.
    """

    def __init__(self, root: object) -> None:
        self.generators: list[Generator] = []
        self.holds_iterator = False
        self._parts: list[tuple[Callable[[], bool], Callable[[], object]]] = []
        seen: dict[int, object] = {}
        queue = deque([(root, 0)])
        while queue and len(seen) < _MOST_OBJECTS:
            value, depth = queue.popleft()
            if id(value) not in seen:
                seen[id(value)] = value
                self.holds_iterator |= depth <= _NEAR and _is_opaque_iterator(value)
                queue.extend((part, depth + 1) for part in self._record(value) if not _is_a(part, _ATOMS))

    def changed(self) -> bool:
        return not all(same() for same, _ in self._parts)

    def restore(self) -> None:
        for same, put_back in self._parts:
            if not same():
                put_back()

    def _record(self, value: Any) -> Iterable[object]:
        """Note what `value` itself holds, and return the objects among that."""
        if controls := as_controls(value):
            self.generators.append(controls)
        elif _is_a(value, np.ndarray):
            self._record_array(value)
        elif _is_a(value, dict):
            return self._record_entries(partial(dict, value), value.__setitem__, value.__delitem__)
        elif _is_a(value, (list, deque, set)):
            return self._record_items(value)
        elif _is_a(value, tuple):
            return value[:_MOST_OBJECTS]  # type: ignore[no-any-return]
        elif _is_a(value, MethodType):
            return [value.__self__, value.__func__]
        elif _is_a(value, partial):
            return [value.func, *value.args, *value.keywords.values()]
        elif _is_a(value, FunctionType):
            return self._record_function(value)
        elif _is_a(value, type):
            return [*self._record_attributes(value), *value.__bases__] if _is_users(value) else []
        elif any(base.__name__ == "Tensor" and base.__module__ == "torch" for base in type(value).__mro__):
            if value.device.type == "cpu" and not value.requires_grad and value.dtype.itemsize >= 4:
                self._record_array(value.numpy())
        elif _is_a(value, Space):
            return [value.np_random, *vars(value).values()]  # it makes its generator when first asked
        elif _is_a(value, SimpleNamespace) or not _is_standard(type(value)):
            return [*self._record_attributes(value), type(value)]
        return []

    def _record_array(self, array: np.ndarray[Any, Any]) -> None:
        if array.flags.writeable and array.size <= _LONGEST_ARRAY:
            saved = array.copy()
            self._parts.append((lambda: array.tobytes() == saved.tobytes(), partial(np.copyto, array, saved)))

    def _record_items(self, items: Any) -> list[object]:
        saved = list(items)

        def put_back() -> None:
            items.clear()
            (items.update if isinstance(items, set) else items.extend)(saved)

        self._parts.append((lambda: list(map(id, items)) == list(map(id, saved)), put_back))
        return saved[:_MOST_OBJECTS]

    def _record_entries(
        self,
        read: Callable[[], dict[Any, object]],
        write: Callable[[Any, object], object],
        delete: Callable[[Any], object],
    ) -> list[object]:
        saved = read()

        def differing() -> list[Any]:
            now = read()
            return [key for key in {**saved, **now} if now.get(key, _UNSET) is not saved.get(key, _UNSET)]

        def put_back() -> None:
            for key in differing():
                write(key, saved[key]) if key in saved else delete(key)

        self._parts.append((lambda: not differing(), put_back))
        return list(saved.values())[:_MOST_OBJECTS]

    def _record_attributes(self, holder: object) -> list[object]:
        kind = type if _is_a(holder, type) else object
        return self._record_entries(
            partial(_attributes, holder), partial(kind.__setattr__, holder), partial(kind.__delattr__, holder)
        )

    def _record_function(self, function: FunctionType) -> list[object]:
        cells, scope = function.__closure__ or (), function.__globals__
        names = set() if function.__code__.co_filename.startswith(_LIBRARIES) else _names(function.__code__)
        enclosed = self._record_entries(
            lambda: {i: cell.cell_contents for i, cell in enumerate(cells) if _is_set(cell)},
            lambda i, value: setattr(cells[i], "cell_contents", value),
            lambda i: delattr(cells[i], "cell_contents"),
        )
        named = self._record_entries(
            lambda: {name: scope[name] for name in sorted(names) if name in scope},
            scope.__setitem__,
            scope.__delitem__,
        )
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        return [*enclosed, *named, *defaults, *self._record_attributes(function)]


def _is_a(value: object, kinds: type | tuple[type, ...]) -> bool:
    # Unlike isinstance, this runs none of the object's own code.
    return issubclass(type(value), kinds)


def _attributes(holder: object) -> dict[str, object]:
    if _is_a(holder, type):
        return dict(vars(holder))
    found: dict[str, object] = {}
    for base in type(holder).__mro__:
        for name, field in vars(base).items():
            is_kept = name == "__dict__" or "__slots__" in vars(base)
            if is_kept and _is_a(field, _STORAGE) and name != "__weakref__":
                with suppress(AttributeError):  # a slot that is not set
                    value = field.__get__(holder)
                    found |= value if name == "__dict__" else {name: value}
    return found


def _is_set(cell: CellType) -> bool:
    with suppress(ValueError):
        return cell.cell_contents is not _UNSET
    return False


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _module_of(kind: type) -> str:
    return getattr(kind, "__module__", None) or "builtins"  # SWIG's types have none


def _is_standard(kind: type) -> bool:
    return _module_of(kind).partition(".")[0] in sys.stdlib_module_names


def _is_users(kind: type) -> bool:
    file = getattr(sys.modules.get(_module_of(kind)), "__file__", None) or ""
    return not _is_standard(kind) and not file.startswith(_LIBRARIES)


def _is_opaque_iterator(value: object) -> bool:
    return _is_a(value, Iterator) and _is_standard(type(value)) and not _is_a(value, io.IOBase)
