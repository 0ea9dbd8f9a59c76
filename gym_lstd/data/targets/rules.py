"""A function written over named columns: `lambda row: row["stock"] < 3`, or `lambda stock, price: ...`."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.data.targets.terms import Terms
from gym_lstd.errors import InvalidInputError
from gym_lstd.policies import FunctionPolicy, Policy
from gym_lstd.policies.callables import checked_actions
from gym_lstd.spaces import Array, Batch, Item
from gym_lstd.transitions import Transitions

_PROBES = 8

Rule = Callable[..., Item]


class UnobservedError(InvalidInputError, KeyError, AttributeError):
    """A rule read a column that is not part of the observation."""

    def __str__(self) -> str:
        return str(self.args[0])


class Row(dict[str, Item]):
    """One observation, whose columns are both keys and attributes."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Item:
        return self[name]

    def __missing__(self, name: object) -> Item:
        raise UnobservedError(name) if isinstance(name, str) else KeyError(name)


class RulePolicy(FunctionPolicy):
    """A function that is given its `parameters` by name, or a `Row` if they are None."""

    def __init__(self, function: Rule, log: Transitions, parameters: dict[str, str] | None) -> None:
        super().__init__(partial(self.act_on_item, mask=None), log.action_space)
        self.code = self._rule = function
        self.description = FunctionPolicy(function, log.action_space).description
        self._terms, self._parameters = Terms(log), parameters
        self._whole = {
            name
            for name, values in self._terms.columns(log.observations).items()
            if values.dtype.kind == "f" and (values == np.round(values)).all()
        }

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        actions = list(map(self._terms.code, self.answers(observations)))
        return checked_actions(actions, self.action_space, len(actions))

    def act_on_item(self, observation: Item, mask: BoolArray | None) -> Item:
        batch = spaces.batch_of_one(observation)
        return self._terms.code(next(self.answers(batch)))

    def answers(self, observations: Batch) -> Iterator[Item]:
        columns = self._terms.columns(observations)
        names = self._parameters or {name: name for name in columns}
        cells = zip(*(self._cells(name, columns[name]) for name in names.values()), strict=True)
        try:
            for row in map(partial(zip, names), cells):
                yield self._rule(**dict(row)) if self._parameters else self._rule(Row(row))
        except UnobservedError as error:
            raise UnobservedError(self._terms.missing(error.args[0], list(columns))) from None

    def _cells(self, name: str, values: Array) -> list[Item]:
        """Whole numbers are given as integers, as the table had them."""
        is_whole = name in self._whole and (values == np.round(values)).all()
        return list((values.astype(np.int64) if is_whole else values).tolist())


def from_rule(function: Rule, log: Transitions) -> Policy:
    """The first way of calling the function that gives actions for some logged observations."""
    terms = Terms(log)
    plain = FunctionPolicy(function, log.action_space)
    if log.action_labels:
        plain.function = lambda observation: terms.code(function(observation))
    sample = spaces.take(log.observations, np.linspace(0, len(log) - 1, _PROBES, dtype=int))
    observed = list(terms.columns(sample))
    by_name = {"_".join(name.lower().replace("-", " ").split()): name for name in observed}
    by_name |= {name: name for name in observed}
    required = _required_parameters(function)
    if len(required) > 1:
        if unknown := [name for name in required if name not in by_name]:
            raise InvalidInputError(terms.missing(unknown[0], observed))
        return RulePolicy(function, log, {name: by_name[name] for name in required})

    named = [RulePolicy(function, log, None)]
    if required and (required[0] in by_name or len(observed) == 1):
        named.insert(0, RulePolicy(function, log, {required[0]: by_name.get(required[0], observed[0])}))
    # Given codes where it expects labels, a rule would run and be wrong.
    ways: list[FunctionPolicy] = [*named, plain] if log.categories else [plain, *named]
    width = spaces.item_size(log.actions)
    unobserved = None
    for way in ways:
        with way.trial():
            try:
                answers = (
                    way.answers(sample)
                    if isinstance(way, RulePolicy)
                    else map(function, spaces.iterate(sample))
                )
                if all(
                    sum(part.size for part in spaces.leaves(spaces.batch_of_one(answer))) == width
                    for answer in answers
                ):
                    return way
            except UnobservedError as error:
                unobserved = error
            except (TypeError, ValueError, LookupError, AttributeError):
                continue
    if unobserved:
        raise unobserved
    if required and required[0] in log.extras:
        raise InvalidInputError(terms.missing(required[0], observed))
    return ways[0]


def _required_parameters(function: Rule) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # compiled, with no signature to read
        return []
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return [one.name for one in parameters if one.kind in named and one.default is one.empty]
