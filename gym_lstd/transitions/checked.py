"""The columns of `Transitions`, from what users hold to clean arrays."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike, NDArray

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray, as_numbers, as_vector
from gym_lstd.errors import InvalidInputError
from gym_lstd.spaces import Batch, Space
from gym_lstd.transitions.infos import Infos

_MOST_FLOAT_CODES = 1000


def batches(space: Space | None, n: int, **columns: object) -> tuple[Space, list[Batch]]:
    """The space of some columns, given or inferred, and the columns as batches of `n` of its items."""
    found = {name: spaces.as_batch(values, space, name) for name, values in columns.items()}
    for name, batch in found.items():
        _require_rows(name, spaces.batch_length(batch), n)
    if space is not None:
        return space, list(found.values())
    shapes = {tuple(array.size for array in spaces.leaves(batch)) for batch in found.values()}
    if len(shapes) > 1:
        raise InvalidInputError(f"{' and '.join(columns)} differ in shape. Give both the same layout.")
    return batches(spaces.infer_space(spaces.map_batch(_extreme_rows, *found.values())), n, **found)


def _extreme_rows(first: NDArray[np.generic], *others: NDArray[np.generic]) -> NDArray[np.generic]:
    arrays = [array.reshape(first.shape) for array in (first, *others)]
    if first.size > len(first):  # only a lone integer's range bears on its space
        return np.stack([array[0] for array in arrays])
    return np.stack([row for array in arrays for row in (array.min(axis=0), array.max(axis=0))])


def _require_rows(name: str, count: int, n: int) -> None:
    if count != n:
        raise InvalidInputError(f"{name} has {count} rows and rewards has {n}. Pass one row per transition.")


def actions(values: object, allowed: ArrayLike | None) -> tuple[Batch, Space | None]:
    """Actions with no stated space, and their space if masks show it. Whole numbers are discrete."""
    batch = spaces.as_batch(values, None, "actions")
    if not isinstance(batch, np.ndarray) or batch.size != len(batch):
        return batch, None
    if batch.dtype.kind == "f":
        if (batch != np.round(batch)).any() or np.abs(batch).max() > _MOST_FLOAT_CODES:
            return batch, None
        batch = batch.astype(np.int64)
    return batch, None if allowed is None else Discrete(as_numbers(allowed, "masks").shape[-1])


def whole_numbers(
    values: ArrayLike | None, name: str, n: int, least: int, most: int = 2**62
) -> IntArray | None:
    if values is None:
        return None
    if isinstance(values, np.ndarray) and values.dtype.kind == "i" and values.shape == (n,):
        numbers = values
    else:
        numbers = as_vector(values, name, n)
    whole = numbers.astype(np.int64, copy=False)
    if len(wrong := np.flatnonzero((whole != numbers) | (whole < least) | (whole > most))):
        raise InvalidInputError(
            f"{name} holds {numbers[wrong[0]]} at row {wrong[0]}. "
            f"Pass whole numbers from {least} to {most:,}."
        )
    return whole


def labels(values: ArrayLike | None, name: str, n: int) -> IntArray | None:
    """Numbers or text, as integers that are equal where those are."""
    if values is None:
        return None
    array = np.ravel(values)
    _require_rows(name, len(array), n)
    if array.dtype.kind in "iu":
        return array.astype(np.int64, copy=False)
    return np.unique(array.astype(str), return_inverse=True)[1]


def clusters(values: ArrayLike | None, n: int) -> IntArray | None:
    """Whole numbers as they are, and other labels as digests, which agree between the parts of a log."""
    if values is None or (array := np.ravel(values)).dtype.kind in "iu":
        return labels(values, "clusters", n)
    distinct, places = np.unique(array.astype(str), return_inverse=True)
    digests = [int.from_bytes(blake2b(label.encode(), digest_size=6).digest()) for label in distinct.tolist()]
    return labels(np.array(digests)[places], "clusters", n)


def dates(values: ArrayLike | None, n: int) -> FloatArray | None:
    if values is None:
        return None
    if (array := np.ravel(values)).dtype.kind in "MOU":
        try:
            array = (array.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
        except (TypeError, ValueError) as error:
            raise InvalidInputError(f"dates cannot be read ({error}). Pass dates, or numbers.") from error
    return as_vector(array, "dates", n)


def masks(values: ArrayLike | None, name: str, n: int, action_space: Space) -> BoolArray | None:
    if values is None:
        return None
    array = as_numbers(values, name)
    width = int(action_space.n) if isinstance(action_space, Discrete) else array.shape[-1]
    if array.shape != (n, width) or not ((array == 0) | (array == 1)).all():
        raise InvalidInputError(
            f"{name} has shape {array.shape}, or values other than 0 and 1. Pass a flag for each row and "
            f"action, of shape {(n, width)}."
        )
    return array.astype(np.bool_, copy=False)


def probabilities(values: ArrayLike | None, n: int, action_space: Space) -> FloatArray | None:
    """The probabilities of the logged actions, or their densities if they are continuous."""
    if values is None:
        return None
    array = as_vector(values, "action_probabilities", n)
    most = 1 + 1e-6 if spaces.is_discrete(action_space) else np.inf
    if len(wrong := np.flatnonzero((array <= 0) | (array > most))):
        raise InvalidInputError(
            f"action_probabilities holds {array[wrong[0]]} at row {wrong[0]}. Pass the probability with "
            "which each logged action was chosen, above 0 and at most 1."
        )
    return array


def names(values: Sequence[str] | None, observations: Batch) -> tuple[str, ...] | None:
    if values is None:
        return None
    width = spaces.item_size(observations)
    if isinstance(values, str) or len(values) != width:
        raise InvalidInputError(f"names is {values!r}. Pass a list of {width}, one for each coordinate.")
    return tuple(map(str, values))


def extras(columns: Mapping[str, object] | None, n: int) -> Infos:
    found: Infos = {}
    for name, values in (columns or {}).items():
        if isinstance(values, Mapping):
            found[str(name)] = extras(values, n)
        else:
            array = np.atleast_1d(np.asanyarray(values))
            _require_rows(f"extras[{name!r}]", len(array), n)
            found[str(name)] = array.astype(str) if array.dtype.kind == "O" else array
    return found
