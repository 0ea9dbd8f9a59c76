"""The one progress bar of the library."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Never

from tqdm import tqdm

_silenced = ContextVar("silenced", default=False)


@contextmanager
def progress_setting(show: bool | None) -> Iterator[None]:
    """With `show=False`, hide the bars of everything that runs inside."""
    token = _silenced.set(_silenced.get() or show is False)
    try:
        yield
    finally:
        _silenced.reset(token)


def progress_bar(description: str, total: int | None, show: bool | None = None) -> "tqdm[Never]":
    """A bar on standard error, to use in a `with` block and advance with `update`.

    With `show=None` it appears once the work has taken two seconds, so quick calls stay silent, and only
    in a terminal or a notebook, so log files stay clean.
    """
    return tqdm(
        desc=description,
        total=total,
        disable=_silenced.get() or not (_is_watched() if show is None else show),
        delay=0 if show else 2,
        leave=False,
        mininterval=0.5,
    )


def _is_watched() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())
