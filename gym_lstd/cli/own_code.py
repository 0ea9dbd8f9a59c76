"""Finding the code that a user names, as `module:name` or `file.py:name`."""

import os
import re
import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from gym_lstd.errors import InvalidInputError

_NAME = r"[^\W\d][\w.]*"
_CODE = re.compile(rf"(?:.+\.py|{_NAME}):{_NAME}")
_UNNAMED = "gym_lstd_own_code"


def names_code(text: str) -> bool:
    return bool(_CODE.fullmatch(text)) and not Path(text).exists()


def allow_imports_from(folder: str | Path = ".") -> None:
    """Let modules in a folder be found, after every installed one. Only for users who name code."""
    if os.path.abspath(folder) not in sys.path:
        sys.path.append(os.path.abspath(folder))


def named_code(name: str) -> Any:
    place, _, attribute = name.rpartition(":")
    allow_imports_from()
    try:
        module = _module_in(Path(place).expanduser()) if place.endswith(".py") else import_module(place)
        return attrgetter(attribute)(module)
    except (ImportError, AttributeError) as error:
        raise InvalidInputError(
            f"Cannot import {name}: {error}. Write file.py:name, or module:name for a module that is "
            "installed or in this folder."
        ) from error


def _module_in(file: Path) -> ModuleType:
    """The file imported under its own name, unless another module has that."""
    if not file.is_file():
        raise ImportError(f"there is no file {file}")
    allow_imports_from(file.parent)
    found = find_spec(file.stem) if file.stem.isidentifier() else None
    if found and found.origin and Path(found.origin).resolve() == file.resolve():
        return import_module(file.stem)
    module = ModuleType(_UNNAMED)
    module.__file__ = str(file)
    # Workers could not import it, and are sent whole any code that `sys.modules` does not list.
    sys.modules[_UNNAMED] = module
    try:
        SourceFileLoader(_UNNAMED, str(file)).exec_module(module)
    finally:
        del sys.modules[_UNNAMED]
    return module
