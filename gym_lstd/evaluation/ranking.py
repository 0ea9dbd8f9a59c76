"""Ranking policies by their start values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from gym_lstd.checks import as_generator
from gym_lstd.errors import InvalidInputError
from gym_lstd.evaluation.fronts import estimate_value
from gym_lstd.evaluation.intervals import Estimate
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.progress import progress_bar


@dataclass(frozen=True, eq=False)
class Ranked:
    """One policy's value, and how far it is behind the best: None for the best itself."""

    name: str
    value: ValueFunction
    behind: Estimate | None

    def __repr__(self) -> str:
        return f"{self.name}: {self.value.start}" + (
            f", behind the best by {self.behind}" if self.behind else ""
        )


def compare(
    policies: Mapping[str, Any] | Sequence[Any],
    source: Any,
    gamma: float | None = None,
    n_steps: int | None = None,
    seed: Any = 0,
    **options: Any,
) -> list[Ranked]:
    """Evaluate policies, named or in a list, as `estimate_value` does, and return them best first.

    All meet the same start states or the same logged data, so what they share cancels in their differences.
    Policies whose value the data cannot support come last.
    """
    if not isinstance(policies, Mapping):
        policies = {
            str(p) if isinstance(p, str | PathLike) else f"policy {i}": p for i, p in enumerate(policies)
        }
    if len(policies) < 2:
        raise InvalidInputError(
            "There are fewer than two policies to compare. Pass more, or use estimate_value."
        )
    if isinstance(source, Iterator):
        raise InvalidInputError("A stream can be read only once. Pass a list of Transitions.")
    seed = seed if isinstance(seed, int) else int(as_generator(seed).integers(2**32))
    values = {}
    with progress_bar("Evaluating policies", len(policies), options.get("progress")) as bar:
        for name, policy in policies.items():
            values[name] = estimate_value(policy, source, gamma, n_steps, seed, **options)
            bar.update()
    first, *others = sorted(
        values, key=lambda name: (math.isinf(values[name].interval()[0]), -values[name].start_value)
    )
    behind = [Ranked(name, values[name], values[first].difference(values[name])) for name in others]
    return [Ranked(first, values[first], None), *behind]
