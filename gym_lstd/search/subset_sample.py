"""Rows and targets, checked and prepared for FUSE's reward."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.exceptions import NotFittedError

from gym_lstd.checks import FloatArray, IntArray, as_count, as_vector
from gym_lstd.errors import GymLSTDError, InvalidInputError

MAX_ROWS = 1_000_000  # a row's index shares 32 bits with its distance
MAX_CLASSES = 1000
N_STRATA = 4  # of a quantity
_FEW_CLASSES = 20
_SMALL_CLASS = 5


class Sample(NamedTuple):
    """Rows prepared for `subset_reward`, in random order."""

    columns: NDArray[np.float32]  # (p, n), as `normal_scores`
    targets: FloatArray  # (n, c): one column to rank, or one for each class
    groups: NDArray[np.int32]  # rows of one group are never each other's neighbours
    by_stratum: IntArray  # the rows, stratum after stratum
    bounds: IntArray  # where each stratum starts and ends in by_stratum
    n_neighbors: int
    subsample: int
    copies: float = 1.0  # how often a row occurs, on average


class _WrongTypeError(InvalidInputError, TypeError):
    """scikit-learn's estimators must raise a TypeError for these."""


@contextmanager
def as_our_errors() -> Iterator[None]:
    """Around scikit-learn's checks of X and y."""
    try:
        yield
    except (GymLSTDError, NotFittedError):
        raise
    except (TypeError, ValueError) as error:
        cause = str(error).partition("\nFUSE does not accept")[0].rstrip(". \n")
        raise (_WrongTypeError if isinstance(error, TypeError) else InvalidInputError)(
            f"{cause}. Pass a table of finite numbers with one target for each row: encode text columns as "
            "numbers, and fill or drop missing values."
        ) from error


def normal_scores(features: NDArray[Any]) -> NDArray[np.float32]:
    """The columns of `features` as rows of mean 0 and variance 1; constant ones become 0.

    Each value becomes the normal quantile of its rank (van der Waerden's score). Only the order within a
    column then counts, so neither skew nor an outlier can squeeze the other rows together.
    """
    columns = np.zeros(features.shape[::-1], np.float32)
    for scores, column in zip(columns, features.T, strict=True):
        _, levels, counts = np.unique(column, return_inverse=True, return_counts=True)
        if len(counts) > 1:
            quantiles = ndtri((np.cumsum(counts) - counts / 2) / len(column))
            quantiles -= counts @ quantiles / len(column)
            scores[:] = quantiles[levels] / np.sqrt(counts @ quantiles**2 / len(column))
    return columns


def require_row_count(features: NDArray[Any]) -> None:
    as_count(len(features), "The number of rows", minimum=2, maximum=MAX_ROWS)


def new_sample(
    columns: NDArray[np.float32],
    targets: FloatArray,
    groups: IntArray,
    strata: IntArray,
    n_neighbors: int,
    subsample: int,
    rng: np.random.Generator,
) -> Sample:
    """Shuffle the rows, so that ties and subsamples owe nothing to their order."""
    order = rng.permutation(len(targets))
    sizes = np.bincount(strata)
    return Sample(
        columns.take(order, axis=1),
        targets[order],
        groups[order].astype(np.int32),
        np.argsort(strata[order], kind="stable"),
        np.cumulative_sum(sizes[sizes > 0], include_initial=True),
        min(as_count(n_neighbors, "n_neighbors"), len(order)),
        as_count(subsample, "subsample", minimum=2),
    )


def labelled_sample(
    features: NDArray[Any], labels: NDArray[Any], n_neighbors: int, subsample: int, rng: np.random.Generator
) -> Sample:
    """A sample in which every class weighs the same however rare it is, or a quantity counts by its ranks."""
    require_row_count(features)
    if labels.dtype == object and not any(isinstance(label, str) for label in labels):
        labels = as_vector(labels, "y")
    values, codes = np.unique(labels, return_inverse=True)
    if len(values) < 2:
        raise InvalidInputError("y holds only one class. Pass at least two classes or values.")
    if _is_quantity(values, len(labels)):
        targets = normal_scores(labels[:, None]).T.astype(np.float64)
        strata = np.searchsorted(np.sort(codes), codes) * N_STRATA // len(codes)
    elif len(values) > MAX_CLASSES:
        raise InvalidInputError(
            f"y holds {len(values):,} classes; the limit is {MAX_CLASSES:,}. Pass a quantity as numbers."
        )
    else:
        ranked = np.arange(1 if len(values) == 2 else 0, len(values))
        targets, strata = (codes[:, None] == ranked).astype(np.float64), codes
    columns = normal_scores(features)
    groups = _copies(columns)
    sample = new_sample(columns, targets, groups, strata, n_neighbors, subsample, rng)
    return sample._replace(copies=float(len(groups) / (groups.max() + 1)))


def as_noise(sample: Sample, rng: np.random.Generator) -> Sample:
    """A labelled sample with its features dealt to other rows. Copies of a row stay copies."""
    one_of_each = np.unique(sample.groups, return_index=True)[1]
    return sample._replace(columns=sample.columns.take(rng.permutation(one_of_each)[sample.groups], axis=1))


def _is_quantity(values: NDArray[Any], n_rows: int) -> bool:
    """Whether these distinct targets are fractions, or whole numbers that are unlike the codes of classes."""
    if values.dtype.kind not in "iuf" or len(values) == 2:
        return False
    if (values % 1).any() or len(values) > MAX_CLASSES:
        return True
    numbered = values[0] in (0, 1) and (np.diff(values) == 1).all()
    return len(values) > _FEW_CLASSES and not (numbered and n_rows >= _SMALL_CLASS * len(values))


def _copies(columns: NDArray[np.float32]) -> IntArray:
    """Group the copies of each row, which would vouch for one another whatever the features.

    Where the columns take so few values that rows repeat by chance, repeats are evidence and stay apart.
    """
    n_rows = columns.shape[1]
    possible_rows = 1
    for column in columns:
        possible_rows *= len(np.unique(column))
        if possible_rows > n_rows**2:
            rows = np.ascontiguousarray(columns.T).view(f"V{columns.itemsize * len(columns)}")
            return np.unique(rows.ravel(), return_inverse=True)[1]
    return np.arange(n_rows)
