"""What a feature map is, and the ways to combine maps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray, Matrix, as_numbers, is_sparse, require_finite
from gym_lstd.errors import InvalidInputError
from gym_lstd.spaces import Batch, BatchLike

MAX_FEATURES = 10_000_000


class FeatureMap(ABC):
    """A map from a batch of n observations to an (n, p) matrix, dense or SciPy sparse.

    The library's maps are dataclasses of plain values, so they pickle and save.
    """

    @abstractmethod
    def __call__(self, observations: BatchLike) -> Matrix: ...

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """What each column measures."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.names):,} features)"


BatchFunction: TypeAlias = Callable[..., object]
FeaturesLike: TypeAlias = "str | FeatureMap | BatchFunction | Sequence[FeatureMap | BatchFunction]"


@dataclass(eq=False, repr=False)
class Concatenate(FeatureMap):
    """The columns of several maps side by side; sparse if any of them is."""

    maps: Sequence[FeatureMap]

    def __post_init__(self) -> None:
        self.maps = tuple(self.maps)
        if not self.maps or not all(isinstance(part, FeatureMap) for part in self.maps):
            raise InvalidInputError("Concatenate needs a list of feature maps. Wrap a callable in Function.")

    def __call__(self, observations: BatchLike) -> Matrix:
        return side_by_side([part(observations) for part in self.maps])

    @property
    def names(self) -> list[str]:
        return [name for part in self.maps for name in part.names]


@dataclass(eq=False, repr=False)
class Compose(FeatureMap):
    """`outer` applied to the columns of `inner`."""

    inner: FeatureMap
    outer: FeatureMap

    def __call__(self, observations: BatchLike) -> Matrix:
        return self.outer(dense(self.inner(observations)))

    @property
    def names(self) -> list[str]:
        return self.outer.names


@dataclass(eq=False, repr=False)
class Function(FeatureMap):
    """A user's own function from a batch of observations to a matrix.

    Args:
        columns: the names of its columns, or how many there are.
        batched: False for a function from one observation to one vector.
    """

    function: BatchFunction
    columns: int | Sequence[str]
    batched: bool = True

    def __call__(self, observations: BatchLike) -> Matrix:
        batch = cast(Batch, observations)  # the function is shown what it is given, whatever that is
        matrix = _evaluate(self.function, batch, self.batched)
        shape = (spaces.batch_length(batch), len(self.names))
        if matrix.shape != shape:
            raise InvalidInputError(
                f"The feature function returned shape {matrix.shape}, not {shape}. Return one row per "
                "observation, or wrap a function of one observation in Function(f, columns, batched=False)."
            )
        require_finite(matrix.data if is_sparse(matrix) else matrix, "The feature function's output")
        return matrix

    @property
    def names(self) -> list[str]:
        if isinstance(self.columns, Sequence):
            return list(self.columns)
        return [f"feature[{column}]" for column in range(self.columns)]


def _evaluate(function: BatchFunction, observations: Batch, batched: bool) -> Matrix:
    output: Matrix = (
        function(observations) if batched else [function(one) for one in spaces.iterate(observations)]
    )
    if is_sparse(output):
        return sparse.csr_array(output, dtype=np.float64)
    matrix = as_numbers(output, "The feature function's output").astype(np.float64, copy=False)
    return matrix.reshape(-1, 1) if matrix.ndim < 2 else matrix


def as_feature_map(features: FeaturesLike, examples: Batch) -> FeatureMap:
    """A map as it is, a list of maps joined, or a batched callable whose columns `examples` reveal."""
    if isinstance(features, FeatureMap):
        return features
    if isinstance(features, list | tuple):
        return Concatenate([as_feature_map(part, examples) for part in features])
    if not callable(features):
        raise InvalidInputError(
            f"features is {features!r}. Pass 'auto', a map from gym_lstd.features, or a function of a batch."
        )
    return Function(features, _evaluate(features, spaces.take(examples, slice(64)), True).shape[1])


def as_points(observations: object, dimensions: int) -> FloatArray:
    """Array observations as an (n, dimensions) matrix of finite floats. One observation is accepted."""
    array = as_numbers(observations, "observations").astype(np.float64, copy=False)
    is_batch = array.ndim > 0 and array.size == len(array) * dimensions
    if not is_batch and array.size != dimensions:
        raise InvalidInputError(
            f"observations has shape {array.shape}, but these features take {dimensions} numbers per row. "
            "Build the features for this observation space."
        )
    require_finite(array, "observations")
    return array.reshape(-1, dimensions)


def as_bounds(low: ArrayLike, high: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """The corners of a finite box, as two flat vectors."""
    lows, highs = (as_numbers(side, "bounds").astype(np.float64).ravel() for side in (low, high))
    if lows.shape != highs.shape:
        raise InvalidInputError(f"low has {lows.size} entries and high has {highs.size}. Make them equal.")
    # Gymnasium writes "unbounded" as the largest float32 in places.
    if not (np.abs([lows, highs]) < 1e30).all() or (lows >= highs).any():
        raise InvalidInputError(
            f"These features need finite bounds with low < high, not {lows} to {highs}. "
            "Take them from data: observations.min(axis=0) and observations.max(axis=0)."
        )
    return lows, highs


def require_few_enough(count: float) -> None:
    if count > MAX_FEATURES:
        raise InvalidInputError(
            f"That makes {count:.3g} features, past the limit of {MAX_FEATURES:,}. "
            "Use a coarser setting, fewer dimensions, or RBF.from_data."
        )


def dense(matrix: Matrix) -> FloatArray:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def scale_columns(matrix: Matrix, factors: FloatArray) -> Matrix:
    return matrix @ sparse.diags_array(factors) if is_sparse(matrix) else matrix * factors


def side_by_side(blocks: Sequence[Matrix]) -> Matrix:
    if any(is_sparse(block) for block in blocks):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack(blocks)


def indicator_matrix(columns: IntArray, width: int) -> Matrix:
    """A sparse matrix with ones in row i at `columns[i]`, a vector of rising indices."""
    n, per_row = columns.shape
    row_starts = np.arange(n + 1) * per_row
    return sparse.csr_array((np.ones(columns.size), columns.ravel(), row_starts), shape=(n, width))


def column_spread(matrix: Matrix) -> FloatArray:
    """The standard deviation of each column."""
    if is_sparse(matrix):
        return np.asarray(np.sqrt((matrix.power(2).mean(axis=0) - matrix.mean(axis=0) ** 2).clip(0)))
    return np.asarray(matrix.std(axis=0))
