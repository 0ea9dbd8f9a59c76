"""`--env-kwargs`: from text to the arguments that the environment expects, and back without their secrets."""

import ast
import inspect
import json
import math
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module

import gymnasium as gym
from gymnasium.envs import registration
from typer import BadParameter

from gym_lstd.redaction import HIDDEN, public_kwargs, without_secrets

_OPTION = "--env-kwargs"
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WORDS = {**_FLAGS, "none": None, "null": None, "inf": math.inf}
# These are too easily something else, so they count only where the environment is known to want a flag.
_SHORT_FLAGS = {"t": True, "y": True, "1": True, "f": False, "n": False, "0": False}


def as_env_kwargs(entries: Sequence[str] | None, env_id: str | None = None) -> dict[str, object]:
    """The arguments that `entries` spell, with flags and text as the signature of `env_id` declares them."""
    kinds = _declared_kinds(env_id) if entries and env_id else {}
    kwargs: dict[str, object] = {}
    for entry in entries or ():
        parsed = _parse(entry)
        if parsed is None:
            raise BadParameter(f"Cannot read a value of {_OPTION}. Write KEY=VALUE, or a JSON object.")
        for name, (text, value) in parsed.items():
            if kinds.get(name) is bool:
                kwargs[name] = _as_flag(name, value)
            else:
                is_word = text.lower() in _WORDS and text not in ("None", "null")
                kwargs[name] = text if kinds.get(name) is str and is_word else value
    return kwargs


def mentioned_values(arguments: Sequence[str]) -> dict[str, object]:
    """Everything that a command line gives to `--env-kwargs`, readable or not, to keep it out of messages."""
    return {
        str(place): [value for _, value in parsed.values()] if (parsed := _parse(entry)) else entry
        for place, _, entry in _entries(arguments)
    }


def public_command(arguments: Sequence[str]) -> str:
    """The command line as it may be shared."""
    words = [without_secrets(word) for word in arguments]
    for place, prefix, entry in _entries(arguments):
        kwargs = {name: value for name, (_, value) in (_parse(entry) or {}).items()}
        public = public_kwargs(kwargs)
        if not kwargs or public != kwargs:
            name = entry.partition("=")[0].strip()
            entry = f"{name}={public[name]}" if name in public else repr(public or HIDDEN)
        words[place] = prefix + entry
    return shlex.join(["gym-lstd", *words])


def _entries(arguments: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """The place of each entry among the arguments, what precedes it in its word, and the entry."""
    for place, word in enumerate(arguments):
        if place and arguments[place - 1] == _OPTION:
            yield place, "", word
        elif word.startswith(f"{_OPTION}="):
            yield place, f"{_OPTION}=", word.removeprefix(f"{_OPTION}=")


def _parse(entry: str) -> dict[str, tuple[str, object]] | None:
    """Each name in an entry with its bare text, if it was written as KEY=VALUE, and its value."""
    name, equals, text = entry.partition("=")
    if equals and name.strip().isidentifier():
        return {name.strip(): (text.strip(), literal(text))}
    whole = literal(entry)
    return {str(key): ("", value) for key, value in whole.items()} if isinstance(whole, dict) else None


class _WordsAsConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        word = node.id.lower()
        return ast.Constant(_WORDS[word]) if word in _WORDS else node


def literal(text: str) -> object:
    """A JSON or Python literal, in which FALSE, no and off all work; any other text as it is."""
    with suppress(ValueError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(_WordsAsConstants().visit(ast.parse(text.strip(), mode="eval")))
    return text


def _as_flag(name: str, value: object) -> object:
    if not isinstance(value, str):
        return value
    flag = (_FLAGS | _SHORT_FLAGS).get(value.strip().lower())
    if flag is None:
        raise BadParameter(f"The environment's {name} is a flag. Pass {_OPTION} {name}=true or {name}=false.")
    return flag


def _declared_kinds(env_id: str) -> dict[str, type]:
    """Which of an environment's arguments are `bool` and which `str`, by their defaults or annotations."""
    module, _, name = env_id.rpartition(":")
    try:
        if module:
            import_module(module)
        namespace, stem, version = registration.parse_env_id(name)
        version = registration.find_highest_version(namespace, stem) if version is None else version
        spec = gym.spec(registration.get_env_id(namespace, stem, version))
        entry = spec.entry_point
        maker: object = registration.load_env_creator(entry) if isinstance(entry, str) else entry
    except (gym.error.Error, ImportError, AttributeError):
        return {}  # making the environment will say what is wrong

    # A subclass may hand its arguments on to its bases.
    functions = [vars(cls).get("__init__") for cls in maker.__mro__] if isinstance(maker, type) else [maker]
    kinds: dict[str, type] = {}
    for function in filter(callable, reversed(functions)):
        with suppress(ValueError):  # compiled code may have no signature
            for parameter in inspect.signature(function).parameters.values():
                if kind := _kind(parameter.annotation, spec.kwargs.get(parameter.name, parameter.default)):
                    kinds[parameter.name] = kind
    return {name: type(value) for name, value in spec.kwargs.items()} | kinds


def _kind(annotation: object, default: object) -> type | None:
    """`bool` or `str`, where the argument can be only that or None."""
    written = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    names = set(re.findall(r"\w+", written)) - {"_empty", "typing", "Optional", "None"}
    names = names or {type(default).__name__}
    return {"bool": bool, "str": str}.get(names.pop()) if len(names) == 1 else None
