"""Keeping an environment's arguments, which may be keys or passwords, out of what people share.

No list of names can say which argument is a secret. So every value is hidden unless it is too short to be
one: a flag, None, a number of up to three significant digits, or text of up to three characters.
"""

import re
from collections.abc import Iterator, Mapping

import numpy as np

HIDDEN = "<hidden>"
_LONGEST_SHOWN = 3
_UNMISTAKABLE = 8  # text this long does not turn up by chance inside another word
_URL_LOGIN = re.compile(r"(?<=://)[^\s/]+(?=@)")
_URL_QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\"]+)")


def public_kwargs(kwargs: Mapping[str, object]) -> dict[str, object]:
    """The same arguments as plain values, with `HIDDEN` for whatever could be a secret, at any depth."""
    return {str(name): _public(value) for name, value in kwargs.items()}


def without_secrets(text: str, kwargs: Mapping[str, object] | None = None) -> str:
    """A message or path, less the logins and queries of URLs and the values that `public_kwargs` hides."""
    secrets = {form for secret in _secrets(list((kwargs or {}).values())) for form in _forms(secret)}
    for secret in sorted(secrets, key=len, reverse=True):
        pattern = re.escape(secret)
        text = re.sub(pattern if len(secret) >= _UNMISTAKABLE else rf"(?<!\w){pattern}(?!\w)", HIDDEN, text)
    return _URL_QUERY.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(HIDDEN, text))


def _public(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        is_record = all(_is_name(key) for key in value)
        return {key: _public(item) for key, item in value.items()} if is_record else HIDDEN
    if isinstance(value, list | tuple):
        items = [_public(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value if _is_short(value) else HIDDEN


def _is_name(key: object) -> bool:
    return _is_short(key) or (isinstance(key, str) and key.replace("_", "").isalpha())


def _is_short(value: object) -> bool:
    if value is None or isinstance(value, bool):
        return True
    if isinstance(value, int | float):
        digits = str(value).partition("e")[0].replace(".", "").strip("-0")
        return len(digits) <= _LONGEST_SHOWN
    return isinstance(value, str) and len(value) <= _LONGEST_SHOWN


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from _secrets([*value.values(), *(key for key in value if not _is_name(key))])
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _secrets(item)
    elif not _is_short(value):
        yield repr(value)[2:-1] if isinstance(value, bytes) else str(value)


def _forms(secret: str) -> list[str]:
    """How a secret may appear in a message: as it is, escaped, or only the private parts of a URL."""
    parts = [part for login in _URL_LOGIN.findall(secret) for part in login.split(":", 1)]
    parts += [pair.partition("=")[2] for _, query in _URL_QUERY.findall(secret) for pair in query.split("&")]
    return [form for form in (secret, repr(secret)[1:-1], *parts) if not _is_short(form)]
