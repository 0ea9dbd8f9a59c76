"""A small perceptron in single precision, and its training."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np
from numba import njit

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.soap import Singles, Soap
from gym_lstd.models.threads import one_thread

_BATCH = 256
_RATE = 0.02
_DECAY = 0.015
_WARM_UP = 20
_COOLING_SHARE = 0.5
_MOST_CHECKED = 2000
_ROWS_AT_ONCE = 2048


class Loss(Protocol):
    """What a network's outputs for some rows cost."""

    def total(self, outputs: Singles, rows: IntArray) -> float: ...

    def gradient(self, outputs: Singles, rows: IntArray) -> Singles: ...


@dataclass(eq=False)
class Perceptron:
    """Hidden units give x (1 + x / sqrt(1 + x^2)) / 2, but each layer's last is 1, to carry the bias."""

    layers: list[Singles]

    @classmethod
    def random(cls, sizes: list[int], rng: np.random.Generator) -> "Perceptron":
        """A network that outputs zeros, with this many inputs, units in each hidden layer, and outputs."""
        shapes = pairwise([sizes[0] + 1, *sizes[1:]])
        layers = [rng.standard_normal((n, m), np.float32) * (2 / n) ** 0.5 for n, m in shapes]
        layers[-1][:] = 0
        return cls(layers)

    def __call__(self, inputs: Singles) -> Singles:
        return np.concatenate([self.hidden(block) @ self.layers[-1] for block in _in_blocks(inputs)])

    def hidden(self, inputs: Singles) -> Singles:
        """The last hidden layer."""
        if len(inputs) > _ROWS_AT_ONCE:
            return np.concatenate([self.hidden(block) for block in _in_blocks(inputs)])
        signal = _with_ones(inputs)
        for layer in self.layers[:-1]:
            signal = _activate(signal @ layer)
        return signal

    def gradients(self, inputs: Singles, rows: IntArray, loss: Loss) -> list[Singles]:
        """The gradient of the loss on these rows in each layer."""
        signals, sums = [_with_ones(inputs[rows])], []
        for layer in self.layers[:-1]:
            sums.append(signals[-1] @ layer)
            signals.append(_activate(sums[-1]))
        back = loss.gradient(signals[-1] @ self.layers[-1], rows)
        gradients = [signals.pop().T @ back]
        for layer in self.layers[:0:-1]:
            back = _times_slope(back @ layer.T, sums.pop())
            gradients.append(signals.pop().T @ back)
        return gradients[::-1]


@one_thread()
def train(
    network: Perceptron,
    inputs: Singles,
    loss: Loss,
    held_out: BoolArray,
    most_steps: int,
    rng: np.random.Generator,
) -> int:
    """Train until the held-out loss stops falling, then cool down on all rows. Returns the steps taken."""
    optimisers = [Soap(layer.shape) for layer in network.layers]

    def descend(rows: IntArray, rates: FloatArray) -> None:
        for rate in rates.tolist():
            batch = rows if len(rows) <= _BATCH else rows[rng.integers(len(rows), size=_BATCH)]
            gradients = network.gradients(inputs, batch, loss)
            for layer, optimiser, gradient in zip(network.layers, optimisers, gradients, strict=True):
                layer *= np.float32(1 - _DECAY * rate)
                layer -= optimiser.change(gradient, rate)

    fitted, checked = np.flatnonzero(~held_out), rng.permutation(np.flatnonzero(held_out))[:_MOST_CHECKED]
    steady = int(most_steps * (1 - _COOLING_SHARE))
    steps, best_steps = 0, 0
    best_loss, best_layers = loss.total(network(inputs[checked]), checked), [w.copy() for w in network.layers]
    while steps < min(steady, 2 * best_steps + 4 * _WARM_UP):
        # The mean of recent weights shows what cooling would reach, free of the jitter of single steps.
        stride, recent = max(steps // 16, 2), []
        for _ in range(4):
            descend(fitted, _RATE * np.minimum((steps + 1 + np.arange(stride)) / _WARM_UP, 1))
            steps += stride
            recent.append([layer.copy() for layer in network.layers])
        mean = Perceptron([np.mean(versions, axis=0) for versions in zip(*recent, strict=True)])
        score = loss.total(mean(inputs[checked]), checked)
        if score <= best_loss:
            best_loss, best_layers, best_steps = score, mean.layers, steps
    # A network that had begun to fit noise gets only a light pass, to take in the rows held out.
    stalled = best_steps < 0.7 * steps
    cooling = best_steps // 2 if stalled else most_steps - steady
    for rate in [_RATE / 4] if stalled else [_RATE, _RATE / 4]:
        network.layers[:] = [layer.copy() for layer in best_layers]
        descend(np.arange(len(inputs)), np.linspace(rate, 0, cooling, endpoint=False))
        steps += cooling
        if loss.total(network(inputs[checked]), checked) <= best_loss:
            return steps
        optimisers[:] = [Soap(layer.shape) for layer in network.layers]  # it went astray, so try more gently
    network.layers[:] = best_layers
    return steps


def _in_blocks(inputs: Singles) -> list[Singles]:
    """Blocks small enough to stay in the processor's cache."""
    return [inputs[first : first + _ROWS_AT_ONCE] for first in range(0, len(inputs) or 1, _ROWS_AT_ONCE)]


def _with_ones(inputs: Singles) -> Singles:
    signal = np.ones((len(inputs), inputs.shape[1] + 1), np.float32)
    signal[:, :-1] = inputs
    return signal


@njit(cache=True, fastmath=True, error_model="numpy")
def _activate(sums: Singles) -> Singles:
    one, half = np.float32(1), np.float32(0.5)
    signal = np.empty_like(sums)
    for i in range(sums.shape[0]):
        for j in range(sums.shape[1]):
            x = sums[i, j]
            signal[i, j] = half * x * (one + x / np.sqrt(one + x * x))
        signal[i, -1] = one
    return signal


@njit(cache=True, fastmath=True, error_model="numpy")
def _times_slope(back: Singles, sums: Singles) -> Singles:
    one, half = np.float32(1), np.float32(0.5)
    for i in range(sums.shape[0]):
        for j in range(sums.shape[1]):
            x = sums[i, j]
            root = one / np.sqrt(one + x * x)
            back[i, j] *= half * (one + x * root * (one + root * root))
        back[i, -1] = 0
    return back
