"""Objects with a `predict` method, whichever way they expect it to be called."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.policies.base import Actor, Predictor, Sample
from gym_lstd.policies.callables import Shown, UserPolicy, checked_actions, rows_of
from gym_lstd.spaces import Batch, Item, Space

_SB3_OPTIONS = {"state", "episode_start", "deterministic"}
_FEWEST_TRIAL_ROWS = 5


@dataclass(frozen=True)
class _Convention:
    """Whether `predict` is given a batch or one observation, and whether it returns a pair."""

    batched: bool
    paired: bool


class PredictPolicy(UserPolicy):
    """An object with Stable-Baselines3's `predict`, or with a bare `predict(x)`.

    How to call it is found by trying it on the first observations, which leaves it as it was.
    """

    def __init__(
        self, model: Predictor, action_space: Space, deterministic: bool, shown: Shown | None = None
    ):
        super().__init__(model, action_space)
        self._shown = shown
        self.model = model
        self.deterministic = deterministic
        self.gamma = getattr(model, "gamma", None)
        self._options = _options_of(model.predict)
        self.needs_masks = "action_masks" in self._options
        self.description = type(model).__name__
        if "deterministic" in self._options:
            self.description += ", deterministic" if deterministic else ", sampling"
        self._for_one: _Convention | None = None
        self._for_many: _Convention | None = None
        self._tried_many = False

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        if convention := self._convention_for_many(observations, masks):
            actions, _ = self._call(convention, observations, masks)
        else:
            actions = spaces.concatenate([self.step(*row)[0] for row in self._singles(observations, masks)])
        if self.has_memory:
            raise UnsupportedError(
                f"The policy ({self.description}) returns a hidden state, so it has memory and its action is "
                "not a function of the observation. Pass the environment."
            )
        return actions

    def act_on_item(self, observation: Item, mask: BoolArray | None) -> Item:
        batch = spaces.batch_of_one(observation)
        return next(spaces.iterate(self.step(batch, None if mask is None else mask[np.newaxis])[0]))

    def step(
        self, observation: Batch, mask: BoolArray | None, state: object = None, starting: bool = False
    ) -> tuple[Batch, object]:
        """The action for a batch of one observation, and the state to pass next."""
        return self._call(self._convention_for_one(observation, mask), observation, mask, state, starting)

    def interleaves(self, sample: Sample) -> bool:
        observations, masks = sample()
        if not self._convention_for_many(observations, masks) or self.has_memory or self.reset:
            return False
        if self.keeps_nothing(observations, masks):
            return True
        # It may only count its calls. One that asks where episodes start has more in mind.
        in_batches = self._options & _SB3_OPTIONS == {"deterministic"}
        return in_batches and not self.remembers(observations, masks, np.random.default_rng(0))

    def remembers(self, observations: Batch, masks: BoolArray | None, rng: np.random.Generator) -> bool:
        self._convention_for_one(*self._singles(observations, masks)[0])
        return self.has_memory or super().remembers(observations, masks, rng) or self.has_memory

    def actor(self, observation_space: Space, rng: np.random.Generator, width: int = 1) -> Actor:
        return (_InOrderActor if width == 1 else Actor)(self, observation_space, rng, width)

    def _call(
        self,
        convention: _Convention,
        observations: Batch,
        masks: BoolArray | None,
        state: object = None,
        starting: bool = False,
    ) -> tuple[Batch, object]:
        n = spaces.batch_length(observations)
        copies = spaces.map_batch(np.copy, observations)  # it may keep them, and ours are written over
        given: Batch | Item = copies
        options: dict[str, object] = {
            "state": state,
            "episode_start": np.full(n, starting),
            "deterministic": self.deterministic,
        }
        if not convention.batched:
            given, mask = next(rows_of(copies, masks))
        if masks is not None:
            options["action_masks"] = masks if convention.batched else mask
        answer = self.model.predict(
            self._shown(given) if self._shown else given,
            **{key: options[key] for key in self._options & options.keys()},
        )
        state = None
        if convention.paired:
            if not (isinstance(answer, tuple) and len(answer) == 2):
                raise InvalidInputError(f"It returned {answer!r}.")
            answer, state = answer[0], answer[1] if self._options & _SB3_OPTIONS else None
        actions = checked_actions(answer, self.action_space, n)
        self.has_memory |= state is not None and "state" in self._options
        return actions, state

    def _convention_for_one(self, observation: Batch, mask: BoolArray | None) -> _Convention:
        if self._for_one is None:
            like_sb3 = bool(self._options & _SB3_OPTIONS)
            found = self._first_that_works((like_sb3, not like_sb3), observation, mask)
            if isinstance(found, Exception):
                raise InvalidInputError(
                    f"{type(self.model).__name__}.predict gave no action for one observation, alone or as a "
                    f"batch ({type(found).__name__}: {found}). Make it return an action of "
                    f"{self.action_space}, or a pair that begins with one."
                ) from found
            self._for_one = found
        return self._for_one

    def _convention_for_many(self, observations: Batch, masks: BoolArray | None) -> _Convention | None:
        if not self._tried_many:
            # A number of rows that is no axis of an item, so that a batch cannot pass for one observation.
            items = spaces.leaves((observations, spaces.empty_batch(self.action_space, 1)))
            n = min(set(range(_FEWEST_TRIAL_ROWS, 99)) - {size for part in items for size in part.shape[1:]})
            rows = np.linspace(0, spaces.batch_length(observations) - 1, n).round().astype(int)
            sample = spaces.take(observations, rows), None if masks is None else masks[rows]
            for_one = self._convention_for_one(*self._singles(*sample)[0])
            found = self._first_that_works((True,), *sample)
            # One that also takes a single observation may be reading a batch as just that.
            if isinstance(found, _Convention) and (for_one.batched or self._agree(found, *sample)):
                self._for_many = found
            self._tried_many = True
        return self._for_many

    def _agree(self, convention: _Convention, observations: Batch, masks: BoolArray | None) -> bool:
        with self.trial():
            together, _ = self._call(convention, observations, masks)
        with self.trial():
            apart = spaces.concatenate([self.step(*row)[0] for row in self._singles(observations, masks)])
        varied = spaces.label_rows(observations).any()
        close = spaces.map_parts(partial(np.allclose, rtol=1e-4, atol=1e-6), together, apart)
        return bool(varied) and all(spaces.leaves(close))

    def _first_that_works(
        self, layouts: Sequence[bool], observations: Batch, masks: BoolArray | None
    ) -> _Convention | Exception:
        """A convention that gives actions for these observations, or else the first failure."""
        failures = []
        for batched in layouts:
            for paired in (True, False):
                convention = _Convention(batched, paired)
                with self.trial():
                    try:
                        self._call(convention, observations, masks, starting=True)
                    except Exception as error:  # the wrong way to call users' code can raise anything
                        failures.append(error)
                    else:
                        return convention
        return failures[1]

    @staticmethod
    def _singles(observations: Batch, masks: BoolArray | None) -> list[tuple[Batch, BoolArray | None]]:
        rows = (slice(row, row + 1) for row in range(spaces.batch_length(observations)))
        return [(spaces.take(observations, row), None if masks is None else masks[row]) for row in rows]


def _options_of(predict: Callable[..., Any]) -> set[str]:
    """The keywords of SB3's `predict` that this one takes."""
    try:
        parameters = inspect.signature(predict).parameters
    except ValueError:  # compiled, with no signature to read
        return set()
    named = set(list(parameters)[1:]) & (_SB3_OPTIONS | {"action_masks"})
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return named | _SB3_OPTIONS if takes_any else named


class _InOrderActor(Actor):
    """One episode at a time, with the state handed from each call to the next as SB3 does."""

    policy: PredictPolicy
    _state: object = None
    _starting = True

    def begin(self, lane: int, seed: int | None) -> None:
        self._state, self._starting = None, True
        if reset := self.policy.reset:
            reset()

    def act(self, lanes: Sequence[int], observations: Batch, masks: BoolArray | None) -> Batch:
        actions, self._state = self.policy.step(observations, masks, self._state, self._starting)
        self._starting = False
        return actions
