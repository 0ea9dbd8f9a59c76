"""Pieces of a torch network as functions of NumPy arrays.

On a few rows torch spends most of its time getting ready, so stock layers are run in NumPy. Any other runs in
torch, as it is.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn

from gym_lstd import spaces
from gym_lstd.policies.choices import Array
from gym_lstd.spaces import Batch, Space

Layer: TypeAlias = Callable[[Any], Array]
"""It takes an array, or if it is the first of a network, a batch."""

_ZERO = np.zeros((), np.float32)


def tensors(inputs: Batch) -> Any:
    # The copy is for read-only and reversed arrays, which torch cannot share.
    return spaces.map_parts(lambda array: torch.from_numpy(np.array(array)), inputs)


@dataclass
class InTorch:
    function: Callable[[Any], Any]

    def __call__(self, inputs: Batch) -> Array:
        with torch.no_grad():
            return _array(self.function(tensors(inputs)))


class Chain:
    """Layers in turn. Each may be a function of arrays or a torch module."""

    def __init__(self, *parts: Layer | nn.Module) -> None:
        self._layers = [layer for part in parts for layer in _translate(part)]

    def __call__(self, inputs: Batch) -> Array:
        outputs = inputs
        for layer in self._layers:
            outputs = layer(outputs)
        return cast(Array, outputs)


def _translate(part: Any) -> Iterable[Layer]:
    if not isinstance(part, nn.Module):
        return [part]
    kind: type | None = type(part) if _is_plain(part) else None
    if kind is nn.Sequential:
        return [layer for inner in cast(nn.Sequential, part) for layer in _translate(inner)]
    if kind is nn.Linear:
        bias = _ZERO if part.bias is None else _array(part.bias)
        return [partial(_linear, _array(part.weight).T.copy(), bias)]
    if kind is nn.Tanh:
        return [np.tanh]
    if kind is nn.ReLU:
        return [partial(np.maximum, _ZERO)]
    return [] if kind is nn.Identity else [InTorch(part)]


def _is_plain(module: nn.Module) -> bool:
    return not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


def _array(tensor: Any) -> Array:
    return np.asarray(tensor.numpy())


def _linear(weights: Array, bias: Array, inputs: Array) -> Array:
    outputs: Array = inputs.dot(weights)
    outputs += bias
    return outputs


def features_of(model: Any, extractor: Any) -> Layer:
    """What `model` makes of observations with `extractor`."""
    space = model.observation_space
    if type(extractor) is FlattenExtractor and _is_plain(extractor) and _is_flat(space):
        return partial(_flatten, space)
    if (
        type(extractor) is CombinedExtractor
        and isinstance(space, Dict)
        and all(map(_is_flat, space.values()))
    ):
        return partial(_join, {key: space[key] for key in extractor.extractors})
    return InTorch(partial(BaseModel.extract_features, model, features_extractor=extractor))


def _is_flat(space: Space) -> bool:
    return isinstance(space, Discrete) or (isinstance(space, Box) and len(space.shape) < 3)


def _flatten(space: Space, inputs: Array) -> Array:
    if type(space) is Box or not isinstance(space, Discrete):
        return np.asarray(inputs if inputs.ndim == 2 else inputs.reshape(len(inputs), -1), dtype=np.float32)
    flags = np.zeros((len(inputs), space.n), np.float32)
    flags[np.arange(len(inputs)), inputs] = 1
    return flags


def _join(parts: dict[str, Space], inputs: dict[str, Array]) -> Array:
    return np.concatenate([_flatten(space, inputs[key]) for key, space in parts.items()], axis=1)


class Lstm:
    """One step of a torch LSTM. Its memory has shape (n, 2, layers, size): hidden states, then cells."""

    def __init__(self, lstm: Any) -> None:
        self._layers = [
            (np.hstack([_array(from_input), _array(from_hidden)]).T.copy(), sum(map(_array, biases), _ZERO))
            for from_input, from_hidden, *biases in lstm.all_weights
        ]

    def __call__(self, inputs: Array, memory: Array) -> Array:
        """The output for `inputs`. `memory` is moved on in place."""
        size = memory.shape[-1]
        for depth, (weights, bias) in enumerate(self._layers):
            hidden, cell = memory[:, 0, depth], memory[:, 1, depth]
            sums = _linear(weights, bias, np.concatenate([inputs, hidden], axis=1))
            gates = 0.5 + 0.5 * np.tanh(0.5 * sums)  # the logistic function, which this way cannot overflow
            cell *= gates[:, size : 2 * size]
            cell += gates[:, :size] * np.tanh(sums[:, 2 * size : 3 * size])
            hidden[:] = inputs = gates[:, 3 * size :] * np.tanh(cell)
        return inputs
