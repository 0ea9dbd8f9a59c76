"""The randomness that policies draw on: ours, the process's and their own."""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gym_lstd.checks import FloatArray, IntArray

_POLICY_STREAM = 0x706F6C
_FIRST_OWN_STREAM = 4
_STRIDE = 2_654_435_761  # odd, so that distinct seeds stay distinct modulo 2**32


class Generator(NamedTuple):
    """The controls of a random generator of any library."""

    get_state: Callable[[], object]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]


def as_controls(value: Any) -> Generator | None:
    """The controls of `value`, if it is a generator of Python, NumPy or torch."""
    kind = type(value)
    if issubclass(kind, np.random.Generator):
        bits = value.bit_generator
        return Generator(
            lambda: bits.state,
            lambda state: setattr(bits, "state", state),
            lambda seed: setattr(bits, "state", type(bits)(seed).state),
        )
    if issubclass(kind, np.random.RandomState):
        return Generator(lambda: value.get_state(legacy=False), value.set_state, value.seed)
    if issubclass(kind, random.Random) and kind is not random.SystemRandom:
        return Generator(value.getstate, value.setstate, value.seed)
    if kind.__name__ == "Generator" and kind.__module__.startswith("torch"):
        return Generator(value.get_state, value.set_state, value.manual_seed)
    return None


def _global_generators() -> list[Generator]:
    found = [
        Generator(random.getstate, random.setstate, random.seed),
        Generator(np.random.get_state, np.random.set_state, np.random.seed),
    ]
    torch = sys.modules.get("torch")  # a policy that uses it has imported it
    of_torch = as_controls(torch.default_generator) if torch else None
    return [*found, of_torch] if of_torch else found


def stream_seed(seed: int, place: int) -> int:
    """The seed of one among several generators, all of which are seeded from one number."""
    return (seed + place * _STRIDE + _POLICY_STREAM) * _STRIDE % 2**32


@contextmanager
def seeded_global_random(
    rng: np.random.Generator, own: Sequence[Generator] = ()
) -> Iterator[Callable[[int], None]]:
    """Seed the global generators, and a policy's `own`, and put them back afterwards.

    It yields a function that seeds them all again.
    """
    # A generator's seed depends on its place, so no policy's own may move those of the process.
    generators = dict([*enumerate(own, _FIRST_OWN_STREAM), *enumerate(_global_generators(), 1)])
    states = [generator.get_state() for generator in generators.values()]

    def reseed(seed: int) -> None:
        for place, generator in generators.items():
            generator.seed(stream_seed(seed, place))

    reseed(int(rng.integers(2**32)))
    try:
        yield reseed
    finally:
        for generator, state in zip(generators.values(), states, strict=True):
            generator.set_state(state)


def own_stream(*seeds: int) -> np.random.Generator:
    """The generator of a policy in the episodes of these seeds. It is not the environment's stream."""
    return np.random.default_rng(np.random.SeedSequence(seeds, spawn_key=[_POLICY_STREAM]))


def sample_actions(probabilities: FloatArray, rng: np.random.Generator) -> IntArray:
    """One column index per row, drawn with that row's probabilities."""
    cumulative = probabilities.cumsum(axis=1)
    return np.asarray((cumulative <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1))
