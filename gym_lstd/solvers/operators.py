"""A matrix that is read by products and blocks, so that it need never be formed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gym_lstd.checks import FloatArray, Matrix, is_sparse

Index: TypeAlias = NDArray[Any] | slice
ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Product:
    """`left.T @ diag(mask) @ right`, held as its two n x p factors, which folds share."""

    left: FloatArray
    right: FloatArray
    mask: FloatArray

    @property
    def shape(self) -> tuple[int, int]:
        return self.left.shape[1], self.right.shape[1]

    @property
    def T(self) -> "Product":
        return Product(self.right, self.left, self.mask)

    def __matmul__(self, vector: FloatArray) -> FloatArray:
        return (self.mask * _times(self.right, vector)) @ self.left

    def block(self, rows: Index, columns: Index) -> FloatArray:
        left, right = self.left[:, rows], self.right[:, columns]
        block: FloatArray = (left.T * self.mask) @ right
        return block

    def __add__(self, other: "Product") -> "Product":
        return Product(self.left, self.right, self.mask + other.mask)


@dataclass(frozen=True, eq=False)
class Operator:
    """`diag(row_scale) @ (core - outer(left, right)) @ diag(column_scale)`.

    The core is a dense array, a sparse array or a `Product`. The rank-one term eliminates the intercept
    and the scales standardise, so neither touches the core. Entry (i, j) is at most of the order of
    `row_units[i] * column_units[j]`. Use `A @ x`, `A.T @ y`, `A.block(rows, columns)`, `A.rows(...)`,
    `A.columns(...)` and `A.toarray()`; all return dense arrays.
    """

    core: Matrix
    left: FloatArray
    right: FloatArray
    row_scale: FloatArray
    column_scale: FloatArray
    row_units: FloatArray
    column_units: FloatArray

    @classmethod
    def of(cls, matrix: Matrix) -> "Operator":
        """A core as it is."""
        m, p = matrix.shape
        if isinstance(matrix, Product):
            sides = matrix.left, matrix.right
            rows, columns = (as_units(np.sqrt(np.einsum("ij,ij->j", side, side))) for side in sides)
        else:
            squares = matrix**2
            rows = as_units(np.sqrt(squares @ np.ones(p)))
            columns = as_units(np.sqrt(rows**-2 @ squares))
        return cls(matrix, np.zeros(m), np.zeros(p), np.ones(m), np.ones(p), rows, columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left), len(self.right)

    @cached_property
    def T(self) -> "Operator":
        return Operator(
            self.core.T,
            self.right,
            self.left,
            self.column_scale,
            self.row_scale,
            self.column_units,
            self.row_units,
        )

    def __matmul__(self, vector: FloatArray) -> FloatArray:
        scaled = self.column_scale * vector
        product: FloatArray = self.row_scale * (_times(self.core, scaled) - self.left * (self.right @ scaled))
        return product

    def block(self, rows: Index, columns: Index) -> FloatArray:
        """The entries in these rows and columns, as a new array."""
        if isinstance(self.core, Product):
            block = self.core.block(rows, columns)
        elif is_sparse(self.core):
            block = self.core[rows][:, columns].toarray()
        else:
            m, p = self.shape
            block = self.core[np.arange(m)[rows, None], np.arange(p)[columns]]
        if self.left.any():
            block -= self.left[rows, None] * self.right[columns]
        block *= self.row_scale[rows, None]
        block *= self.column_scale[columns]
        return np.ascontiguousarray(block)

    def bordered(self, rows: Index, columns: Index) -> Matrix:
        """`[[M, u], [v, 1]]`, such that the block is `M - outer(u, v)`. It is sparse if the core is."""
        if not is_sparse(self.core):
            block = self.block(rows, columns)
            matrix = np.zeros(np.add(block.shape, 1))
            matrix[:-1, :-1], matrix[-1, -1] = block, 1
            return matrix
        row_scale, column_scale = self.row_scale[rows], self.column_scale[columns]
        core = sparse.diags_array(row_scale) @ self.core[rows][:, columns] @ sparse.diags_array(column_scale)
        right = self.right[columns] * column_scale
        size = np.abs(right).max(initial=0) or 1.0
        left = self.left[rows] * row_scale * size
        return sparse.block_array(
            [[core, left[:, None]], [right[None] / size, np.ones((1, 1))]], format="csc"
        )

    def rows(self, rows: Index) -> FloatArray:
        return self.block(rows, ALL)

    def columns(self, columns: Index) -> FloatArray:
        return self.block(ALL, columns)

    def toarray(self) -> FloatArray:
        return self.block(ALL, ALL)


def as_units(norms: FloatArray) -> FloatArray:
    """Norms with a floor, so that a line of rounding errors is not scaled up to look like data."""
    top = norms.max() or 1.0
    return np.where(norms > 0, np.maximum(norms, 1e-8 * top), top)


def _times(matrix: Matrix, vector: FloatArray) -> FloatArray:
    """`matrix @ vector`, reading only the columns that a sparse vector needs."""
    if isinstance(matrix, np.ndarray) and len(vector) > 256:
        used = vector.nonzero()[0]
        if len(used) * (4 if matrix.flags.f_contiguous else 24) < len(vector):
            matrix, vector = matrix[:, used], vector[used]
    product: FloatArray = matrix @ vector
    return product
