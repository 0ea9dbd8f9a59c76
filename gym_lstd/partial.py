"""Handing back finished work with the exception that cut it short."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_NOTE = "What had finished before this is in the exception's .partial."


def partial_of(error: BaseException) -> object:
    return vars(error).get("partial")


@contextmanager
def keeping_finished(finished: Callable[[BaseException], object] = partial_of) -> Iterator[None]:
    """An exception that leaves the block gets `finished(error)` as its `partial`, or None if that fails."""
    try:
        yield
    except BaseException as error:
        partial = None
        with suppress(Exception):
            partial = finished(error)
        vars(error)["partial"] = partial
        if partial is not None and _NOTE not in getattr(error, "__notes__", ()):
            error.add_note(_NOTE)
        raise


def cause_of(error: BaseException) -> str:
    """A few words that cannot hold a secret, as the error's message might."""
    return "Ctrl-C" if isinstance(error, KeyboardInterrupt) else f"an error ({type(error).__name__})"
