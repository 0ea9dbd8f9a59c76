"""Converters from input as users hold it to clean arrays and numbers, or to an error that says why not."""

import numbers
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, Union

import numpy as np
from numpy.typing import NDArray

from gym_lstd.errors import InvalidInputError

if TYPE_CHECKING:
    from scipy.sparse import sparray

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
BoolArray: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Union[FloatArray, "sparray"]
Seed: TypeAlias = int | np.random.Generator | None


def is_sparse(matrix: object) -> TypeGuard["sparray"]:
    return hasattr(matrix, "tocsr")


def as_numbers(values: object, name: str) -> NDArray[Any]:
    """`values` as an array of real numbers, in its own dtype where it has one."""
    try:
        array = np.asarray(values)
        return array if array.dtype.kind in "biuf" else _parse_objects(array)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(
            f"{name} must be a rectangular array of real numbers ({error}). "
            "Give every row the same length and convert other types first."
        ) from error


def _parse_objects(array: NDArray[Any]) -> FloatArray:
    if array.dtype.kind != "O":
        raise TypeError(f"it holds {array.dtype}")
    # A DataFrame column of vectors arrives as an array of arrays.
    return np.array(array.tolist(), dtype=np.float64)


def require_finite(array: NDArray[Any], name: str) -> None:
    """Refuse NaN and infinity, naming the first row that holds one."""
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InvalidInputError(
            f"{name} holds NaN or infinity, first at row {row}. Drop or repair such rows."
        )


def as_vector(values: object, name: str, length: int | None = None) -> FloatArray:
    """`values` as finite floats of shape (length,). A column vector is accepted."""
    array = as_numbers(values, name).astype(np.float64, copy=False)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or (length is not None and len(array) != length):
        expected = "n" if length is None else length
        raise InvalidInputError(
            f"{name} has shape {array.shape}, but ({expected},) is needed. Pass one number per row."
        )
    require_finite(array, name)
    return array


def as_flags(values: object, name: str, length: int) -> BoolArray:
    """`values` as booleans of shape (length,); None means all false."""
    if values is None:
        return np.zeros(length, dtype=np.bool_)
    array = as_vector(values, name, length)
    flags: BoolArray = array == 1
    if not (flags | (array == 0)).all():
        raise InvalidInputError(f"{name} holds values other than 0 and 1. Pass booleans or 0/1 flags.")
    return flags


def as_gamma(gamma: object) -> float:
    """A discount factor in [0, 1]."""
    if gamma is None:
        raise InvalidInputError("gamma is required. Pass the discount factor, such as gamma=0.99.")
    if not isinstance(gamma, numbers.Real) or not 0 <= float(gamma) <= 1:
        raise InvalidInputError(f"gamma is {gamma!r}. Pass a discount factor from 0 to 1, such as 0.99.")
    return float(gamma)


def as_count(value: object, name: str, minimum: int = 1, maximum: int | None = None) -> int:
    """A whole number within bounds. A float such as 1e4 is accepted."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value).is_integer():
        raise InvalidInputError(f"{name} is {value!r}. Pass a whole number.")
    count = int(value if isinstance(value, numbers.Integral) else float(value))
    if count < minimum:
        raise InvalidInputError(f"{name} is {count}. Pass at least {minimum}.")
    if maximum is not None and count > maximum:
        raise InvalidInputError(f"{name} is {count:,}, past the limit. Pass at most {maximum:,}.")
    return count


def as_generator(seed: object) -> np.random.Generator:
    """A generator from a seed, None or a generator. Its stream is not that of `env.reset(seed=seed)`."""
    if isinstance(seed, np.random.Generator):
        return seed
    entropy = None if seed is None else as_count(seed, "seed", minimum=0)
    return np.random.default_rng(np.random.SeedSequence(entropy).spawn(1)[0])


def is_a(value: object, package: str, *names: str) -> bool:
    """Whether `value` is of one of these classes of a package, which need not be installed."""
    return any(
        cls.__name__ in names and cls.__module__.partition(".")[0] == package for cls in type(value).__mro__
    )
