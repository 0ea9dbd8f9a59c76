"""The policies to be ranked, by name, and those among them that have failed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from glob import glob
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from gym_lstd.errors import GymLSTDError, InvalidInputError, UnsupportedError
from gym_lstd.evaluation.result import Evaluation
from gym_lstd.policies import PolicyLike
from gym_lstd.ranking.result import Ranked
from gym_lstd.redaction import without_secrets

Policies: TypeAlias = Mapping[str, PolicyLike] | Iterable[PolicyLike] | str | PathLike[str]


class Field:
    """`policies` holds those that are still in, by name."""

    def __init__(self, policies: Policies, env_kwargs: Mapping[str, object] | None) -> None:
        self.policies = _named(policies)
        if len(self.policies) < 2:
            raise InvalidInputError(
                "There are fewer than two policies to compare. Pass more, or use evaluate or estimate_value."
            )
        self._env_kwargs = env_kwargs
        self._errors: dict[str, Exception] = {}

    def fail(self, name: str, error: Exception) -> None:
        """Put a policy out. If it was the last, raise the first error, which may well be the source's."""
        del self.policies[name]
        self._errors[name] = error
        if not self.policies:
            name, error = next(iter(self._errors.items()))
            kind = InvalidInputError if isinstance(error, InvalidInputError) else UnsupportedError
            raise kind(f"Every policy failed. The first was {name}: {self.message(error)}") from (
                None if self._env_kwargs else error  # a traceback might show a secret among them
            )

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """An error inside puts this policy out, and no other."""
        try:
            yield
        except Exception as error:  # users' policies can raise anything
            self.fail(name, error)

    def failures(self, evaluations: Mapping[str, Evaluation]) -> list[Ranked]:
        """The policies that failed, each with the evaluation of the episodes that it had finished."""
        return [
            Ranked(name, evaluation=evaluations.get(name), error=self.message(error))
            for name, error in self._errors.items()
        ]

    def message(self, error: Exception) -> str:
        text = str(error) if isinstance(error, GymLSTDError) else f"{type(error).__name__}: {error}"
        return without_secrets(text, self._env_kwargs)


def _named(policies: Policies) -> dict[str, PolicyLike]:
    pairs: list[tuple[str, PolicyLike]]
    if isinstance(policies, Mapping):
        pairs = [(str(name), policy) for name, policy in policies.items()]
    elif isinstance(policies, str | PathLike):
        pairs = [(str(path), path) for path in models_in(Path(policies).expanduser())]
    elif isinstance(policies, Iterable):
        pairs = [
            (str(policy) if isinstance(policy, str | PathLike) else f"policy {place}", policy)
            for place, policy in enumerate(policies)
        ]
    else:
        raise InvalidInputError(
            f"policies is a {type(policies).__name__}. Pass a list, a dict by name, or a folder of models."
        )
    seen: Counter[str] = Counter()
    named = {}
    for name, policy in pairs:
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = policy
    return named


def models_in(place: Path) -> list[Path]:
    """The models in a folder, or the files that match a pattern, with numbers in their natural order."""
    found = list(place.glob("*.zip")) if place.is_dir() else list(map(Path, glob(str(place))))
    if not found:
        raise InvalidInputError(
            f"There are no models in {place}. Pass a folder of .zip checkpoints, an rl-zoo3 run or a list."
        )
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
