"""`--event` and `--metric`: functions of an episode, written on the command line."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from typer import BadParameter

from gym_lstd.cli.env_kwargs import literal
from gym_lstd.cli.own_code import named_code, names_code
from gym_lstd.errors import InvalidInputError

if TYPE_CHECKING:
    from gym_lstd.data.episodes import Episode

_QUANTITIES: dict[str, Callable[["Episode"], object]] = {
    "terminated": lambda episode: episode.terminated,
    "truncated": lambda episode: not episode.terminated,
    "return": lambda episode: episode.total_reward,
    "length": len,
    "last_reward": lambda episode: episode.rewards[-1],
}
_COMPARISONS: dict[str, Callable[[Any, Any], object]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_EVENT = re.compile(
    r"(?:(?P<name>[^=<>!]+)=(?!=))?\s*(?P<test>(?P<negated>not\s+)?(?P<subject>[^=<>!]+?)\s*"
    rf"(?:(?P<comparison>{'|'.join(_COMPARISONS)})\s*(?P<bound>[^=<>]+))?)"
)
_KEYS_LISTED = 10


@dataclass
class InfoKey:
    """Reads a key of an episode's last info, and remembers which keys there were."""

    key: str
    seen: set[str] = field(default_factory=set)

    def __call__(self, episode: "Episode") -> object:
        self.seen.update(map(str, episode.info))
        return episode.info.get(self.key)


@dataclass(frozen=True)
class EventTest:
    """Whether a quantity of an episode is true, or compares as asked with a bound."""

    text: str
    quantity: Callable[["Episode"], object]
    comparison: str | None
    bound: object
    negated: bool

    def __call__(self, episode: "Episode") -> bool:
        found = np.asarray(self.quantity(episode))
        value = found.item() if found.size == 1 else found
        if value is None:
            return self.negated
        if self.comparison is None and found.size == 1 and not isinstance(value, str):
            return bool(value == value and value) != self.negated  # an empty cell of a log is NaN
        if self.comparison and found.size == 1 and isinstance(value, str) == isinstance(self.bound, str):
            return bool(_COMPARISONS[self.comparison](value, self.bound)) != self.negated
        raise InvalidInputError(
            f"The event {self.text!r} met the value {value!r:.60}. Test one flag or number, compare text as "
            "in 'status==crashed', or name a function of the episode as module:function."
        )


def as_events(entries: Sequence[str] | None, *, off_policy: bool = False) -> dict[str, EventTest]:
    events = {}
    for entry in entries or ():
        if not (parts := _EVENT.fullmatch(entry.strip())):
            raise BadParameter(f"--event is {entry!r}. Write a test such as crashed or 'crash=return<0'.")
        subject, name = parts["subject"], parts["test"]
        key = re.sub(r"^info[.:]", "", subject)
        if key == subject and names_code(subject):
            quantity, name = named_code(subject), name.replace(subject, subject.rpartition(":")[2])
        else:
            quantity, name = _QUANTITIES.get(subject) or InfoKey(key), name.replace(subject, key)
        if off_policy and isinstance(quantity, InfoKey):
            raise BadParameter(
                f"A log cannot say what {key} would be under another policy. Write the event with "
                f"{', '.join(_QUANTITIES)} or module:function."
            )
        name = (parts["name"] or name).strip()
        if name in events:
            raise BadParameter(f"Two events are called {name}. Name each, as in --event NAME=TEST.")
        if parts["name"] and _is_bare_value(parts["name"].strip(), subject, parts["comparison"]):
            raise BadParameter(f"--event {entry} names an event and gives no test. To compare, write ==.")
        bound = parts["bound"] and literal(parts["bound"])
        events[name] = EventTest(parts["test"], quantity, parts["comparison"], bound, bool(parts["negated"]))
    return events


def _is_bare_value(name: str, subject: str, comparison: str | None) -> bool:
    return comparison is None and (name in ("return", "length", "last_reward") or literal(subject) != subject)


def unseen_keys(events: Mapping[str, EventTest]) -> list[str]:
    """A concern for each key that no episode had, since a misspelt one would pass for a perfect record."""
    concerns = []
    for test in events.values():
        if isinstance(read := test.quantity, InfoKey) and read.key not in read.seen:
            keys = ", ".join(sorted(read.seen)[:_KEYS_LISTED]) or "none"
            concerns.append(
                f"No episode ended with {read.key!r} in its info, so {test.text!r} was never tested. "
                f"Check the spelling. The keys seen: {keys}."
            )
    return concerns


def as_metrics(entries: Sequence[str] | None) -> dict[str, Callable[["Episode"], object]]:
    """Each is a quantity, a module:function or a key of the infos, which is added up over the steps."""
    metrics = {}
    for entry in entries or ():
        name, _, subject = (part.strip() for part in entry.rpartition("="))
        name = name or subject.rpartition(":")[2]
        if not subject or name in metrics:
            raise BadParameter(
                f"--metric is {entry!r}. Write cost or 'fuel=cost', with a name of its own for each."
            )
        known = named_code(subject) if names_code(subject) else _QUANTITIES.get(subject)
        metrics[name] = known or partial(_total, subject)
    return metrics


def _total(key: str, episode: "Episode") -> object:
    from gym_lstd.transitions.infos import flat

    if (column := (columns := flat(episode.infos)).get(key)) is None:
        keys = ", ".join(sorted(columns)[:_KEYS_LISTED]) or "none"
        raise InvalidInputError(
            f"No step has {key!r} in its info. Check the spelling. The keys seen: {keys}."
        )
    return column.sum()
