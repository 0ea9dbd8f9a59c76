"""An SB3 model as a `Policy` on raw observations."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.errors import UnsupportedError
from gym_lstd.policies import Actor, Policy, own_stream
from gym_lstd.policies.choices import Array, Categorical, Choices
from gym_lstd.sb3.networks import Network, epsilon_greedy
from gym_lstd.sb3.preprocessing import Preprocessing
from gym_lstd.spaces import Batch, Space

# Bounds the memory of a forward pass: about 150 Atari observations, or 2,048 small ones.
_CHUNK_NUMBERS = 2**22
_CHUNK_ROWS = 2048
_NOISE_BLOCK = 64


class SB3Policy(Policy):
    """A snapshot of a model and its statistics. Later training changes neither it nor its answers.

    `reward_scale` takes the critic to raw reward units; it is None where those cannot be recovered.
    """

    def __init__(
        self,
        name: str,
        network: Network,
        preprocessing: Preprocessing,
        gamma: float | None,
        reward_scale: float | None,
    ) -> None:
        self.network = network
        self.action_space = network.action_space
        self.preprocessing = preprocessing
        self.gamma = gamma
        self.reward_scale = reward_scale
        self.description = f"{name}, {network.manner}"
        if preprocessing.statistics:
            self.description += ", with frozen VecNormalize statistics"
        self.critic_note = network.critic_note
        if reward_scale is None:
            self.critic_note = (
                "The critic's units are unknown, as VecNormalize may have scaled the rewards in training. "
                "Pass the statistics file as it was saved, as vec_normalize."
            )
        elif reward_scale != 1:
            self.critic_note += (
                f" It is multiplied by {reward_scale:.4g} to undo VecNormalize's reward scaling, which is "
                "approximate: rewards were clipped, and the scale drifted in training."
            )
        size = sum(int(np.prod(leaf.shape or ())) for _, leaf in spaces.leaf_spaces(preprocessing.given))
        self._chunk = min(max(_CHUNK_NUMBERS // size, 1), _CHUNK_ROWS)
        self.has_memory, self.needs_masks = network.memory_shape is not None, network.is_maskable

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        self._require_no_memory()
        actor = _SB3Actor(self, self.preprocessing.given, rng, width=0)
        return np.asarray(self._run(partial(actor.on_inputs, []), observations, masks))

    def probabilities(self, observations: Batch, masks: BoolArray | None = None) -> FloatArray | None:
        if not isinstance(self.action_space, Discrete):
            return None

        def table(inputs: Batch, masks: BoolArray | None) -> FloatArray | None:
            offered = self.network.choices(inputs, self.usable(masks), None)
            if not isinstance(offered, Categorical):
                return None
            return (
                epsilon_greedy(offered.logits, 0) if self.network.deterministic else offered.probabilities()
            )

        self._require_no_memory()
        return _floats(self._run(table, observations, masks))

    def choices(self, observations: Batch, masks: BoolArray | None = None) -> Choices | None:
        if self.network.deterministic or self.has_memory:
            return None
        pieces = [
            self.network.choices(inputs, self.usable(legal), None)
            for inputs, legal in self._pieces(observations, masks)
        ]
        return pieces[0] and pieces[0].joined(pieces)

    def critic(self, observations: Batch, rng: np.random.Generator) -> FloatArray | None:
        if self.reward_scale is None:
            return None
        values = _floats(self._run(lambda inputs, _: self.network.values(inputs, rng), observations))
        return None if values is None else values * self.reward_scale

    def network_features(self, observations: Batch) -> FloatArray | None:
        return _floats(self._run(lambda inputs, _: self.network.hidden(inputs), observations))

    def actor(self, observation_space: Space, rng: np.random.Generator, width: int = 1) -> Actor:
        return _SB3Actor(self, observation_space, rng, width)

    def usable(self, masks: BoolArray | None) -> BoolArray | None:
        """The masks if the network takes them, in which case there must be some."""
        if self.needs_masks and masks is None:
            raise UnsupportedError(
                f"The policy ({self.description}) needs action masks, or it takes illegal actions. "
                "Give the environment an action_masks() method or info['action_mask'], or the log its masks."
            )
        return masks if self.needs_masks else None

    def _require_no_memory(self) -> None:
        if self.has_memory:
            raise UnsupportedError(
                f"The policy ({self.description}) is recurrent: it acts on its memory, so its action is no "
                "function of the observation. Evaluate it in the environment."
            )

    def _pieces(
        self, observations: Batch, masks: BoolArray | None
    ) -> Iterator[tuple[Batch, BoolArray | None]]:
        batch = spaces.as_batch(observations, self.preprocessing.given)
        for first in range(0, max(spaces.batch_length(batch), 1), self._chunk):
            rows = slice(first, first + self._chunk)
            yield (
                self.preprocessing(spaces.take(batch, rows)),
                None if masks is None else np.asarray(masks)[rows],
            )

    def _run(
        self,
        method: Callable[[Batch, BoolArray | None], Any],
        observations: Batch,
        masks: BoolArray | None = None,
    ) -> Any:
        answers = list(starmap(method, self._pieces(observations, masks)))
        return answers[0] if len(answers) == 1 or answers[0] is None else np.concatenate(answers)


class _SB3Actor(Actor):
    """Keeps each lane's memory, and draws each seeded episode's noise from a stream of its own."""

    policy: SB3Policy

    def __init__(self, policy: SB3Policy, observation_space: Space, rng: np.random.Generator, width: int):
        super().__init__(policy, observation_space, rng, width)
        shape = policy.network.memory_shape
        self._memory = np.zeros((width, *shape), np.float32) if shape else None
        self._streams: dict[int, _Noise] = {}

    def begin(self, lane: int, seed: int | None) -> None:
        if self._memory is not None:
            self._memory[lane] = 0
        if seed is not None and not self.policy.network.deterministic:
            self._streams[lane] = _Noise(own_stream(seed))

    def act(self, lanes: Sequence[int], observations: Batch, masks: BoolArray | None) -> Batch:
        return self.on_inputs(lanes, self.policy.preprocessing(observations), masks)

    def on_inputs(self, lanes: Sequence[int], inputs: Batch, masks: BoolArray | None) -> Array:
        network, masks = self.policy.network, self.policy.usable(masks)
        memory = None if self._memory is None else self._memory[lanes]
        offered = network.choices(inputs, masks, memory)
        if offered is None:
            actions = network.predict(inputs, self.rng, masks, memory)
        elif network.deterministic:
            actions = offered.actions()
        elif self._streams:
            actions = offered.actions(np.array([self._streams[lane].next(offered) for lane in lanes]))
        else:
            actions = offered.actions(offered.noise(self.rng, spaces.batch_length(inputs)))
        if self._memory is not None:
            self._memory[lanes] = memory
        return actions


class _Noise:
    """A row for each step, drawn a block at a time."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._rows: Iterator[FloatArray] = iter(())

    def next(self, choices: Choices) -> FloatArray:
        if (row := next(self._rows, None)) is None:
            self._rows = iter(choices.noise(self._rng, _NOISE_BLOCK))
            row = next(self._rows)
        return row


def _floats(array: Any) -> FloatArray | None:
    return None if array is None else np.asarray(array, dtype=np.float64)
