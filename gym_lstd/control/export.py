"""A policy as a Python module that imports only NumPy."""

from os import PathLike

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.control.actions import ActionArray
from gym_lstd.control.network import HiddenUnits, Steering
from gym_lstd.errors import UnsupportedError
from gym_lstd.features import Compose, FeatureMap, Flatten, OneHot
from gym_lstd.features.encodings import Lookup
from gym_lstd.models.columns import limits
from gym_lstd.storage.files import replacing

_HEAD = '''"""A policy that gym_lstd learned. It needs only NumPy."""

import numpy as np


def act(observations, masks=None):
    """One action for each row of `observations`, among those that `masks` flags as legal, if given."""
    rows = np.asarray(observations, float).reshape(len(observations), -1)
'''
_NETWORK = """\
    standard = ((rows[:, COLUMNS] - CENTRE) / SCALE).clip(-1e4, 1e4).astype("float32")
    signal = np.column_stack([standard, rows[:, OWNERS] == VALUES, np.ones(len(rows))])
    for layer in (LAYER_0, LAYER_1):
        sums = signal @ layer
        signal = 0.5 * sums * (1 + sums / np.sqrt(1 + sums * sums))
        signal[:, -1] = 1
    outputs, tried = signal @ WEIGHTS, TRIED
"""
_TABLE = """\
    states = np.ravel_multi_index((rows - FIRST).astype(int).T, COUNTS)
    outputs, tried = WEIGHTS[states], TRIED[states]
"""
_LOOKUP = """\
    matches = (rows[:, None, COLUMNS] == STATES).all(axis=2)
    outputs, tried = matches @ WEIGHTS, matches @ TRIED
"""
_CHOOSE = """\
    allowed = np.ones(outputs.shape, bool)
    for wish in (allowed if masks is None else np.asarray(masks, bool), TRIED.any(axis=0), tried):
        allowed = np.where((allowed & wish).any(axis=1, keepdims=True), allowed & wish, allowed)
    return ACTIONS[np.where(allowed, outputs + OFFSETS, -np.inf).argmax(axis=1)]
"""
_STEER = """\
    best = LOW + (HIGH - LOW) * (outputs.clip(-1, 1) + 1) / 2
    return best.reshape(len(rows), *ACTIONS.shape[1:]).astype(ACTIONS.dtype)
"""


def write_module(
    path: str | PathLike[str],
    features: FeatureMap,
    *,
    weights: FloatArray,
    offsets: FloatArray,
    tried: BoolArray,
    actions: ActionArray,
    steering: Steering | None,
) -> None:
    """Write `act` and the arrays that it reads. The arguments are as in `LSPIPolicy`."""
    reading, arrays = _reading(features)
    arrays |= {"WEIGHTS": weights, "OFFSETS": offsets, "TRIED": tried, "ACTIONS": actions}
    if steering:
        arrays |= {"WEIGHTS": steering.weights, "LOW": steering.low, "HIGH": steering.high}
    constants = [f'{name} = np.array({array.tolist()}, "{array.dtype}")\n' for name, array in arrays.items()]
    with replacing(path) as file:
        file.write("".join([_HEAD, reading, _STEER if steering else _CHOOSE, "\n\n", *constants]).encode())


def _reading(features: FeatureMap) -> tuple[str, dict[str, np.ndarray]]:
    """The lines that take observations to outputs, and their arrays."""
    match features:
        case HiddenUnits(encoder=encoder, layers=layers):
            arrays = {name.upper(): array for name, array in vars(encoder).items()}
            return _NETWORK, arrays | {f"LAYER_{depth}": layer for depth, layer in enumerate(layers)}
        case OneHot(space=space):
            low, high, _ = limits(space)
            return _TABLE, {"FIRST": low, "COUNTS": (high - low + 1).astype(np.int64)}
        case Compose(inner=Flatten() as inner, outer=Lookup() as lookup) if not limits(inner.space)[2].any():
            return _LOOKUP, {"COLUMNS": np.array(inner.columns), "STATES": lookup.states}
    raise UnsupportedError(
        "Only a policy that was learned with the default features and solver can be exported. Use save."
    )
