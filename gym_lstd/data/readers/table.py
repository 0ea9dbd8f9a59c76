"""A log's columns as NumPy arrays, and where each row came from, for messages."""

from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray, IntArray
from gym_lstd.data.readers import cells
from gym_lstd.errors import InvalidInputError
from gym_lstd.transitions.fields import Arguments


@dataclass(frozen=True, eq=False)
class Column:
    """One number or array per row, with 0 in `empty` cells. Text is held as indices into sorted `labels`."""

    values: NDArray[Any]
    empty: BoolArray | None = None
    labels: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Origin:
    """A file or frame, and the line of its first row if it is text."""

    name: str
    first_line: int | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """Columns by name.

    Attributes:
        origins, first_rows: the files that were read, and how many rows come before each.
        rows: each row's place among all that were read, or None if they are all here in that order.
        shapes: of the items of columns that were arrays of more than two axes.
        stated: arguments of `Transitions` that the source itself gives, such as its spaces.
        domains: where this is part of a larger table, the values that each column takes in the whole.
        decimal: the decimal mark, if the user gave it.
    """

    data: pa.Table
    origins: tuple[Origin, ...] = (Origin("the table"),)
    first_rows: tuple[int, ...] = (0,)
    rows: IntArray | None = None
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    stated: Arguments = field(default_factory=dict)
    domains: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    decimal: str | None = None
    _columns: dict[str, Column] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return int(self.data.num_rows)

    @property
    def names(self) -> list[str]:
        return list(self.data.column_names)

    @property
    def name(self) -> str:
        return self.origins[0].name + (f" and {len(self.origins) - 1} more" if self.origins[1:] else "")

    @property
    def places(self) -> IntArray:
        return np.arange(len(self)) if self.rows is None else self.rows

    @property
    def files(self) -> IntArray:
        """For each row, the index of its origin."""
        return np.searchsorted(self.first_rows, self.places, side="right") - 1

    def take(self, rows: IntArray) -> "Table":
        return replace(self, data=self.data.take(rows), rows=self.places[rows])

    def where(self, row: int) -> str:
        place = int(self.places[row])
        index = int(np.searchsorted(self.first_rows, place, side="right")) - 1
        origin, place = self.origins[index], place - self.first_rows[index]
        line = "" if origin.first_line is None else f" (line {origin.first_line + place})"
        return f"row {place}{line} of {origin.name}"

    def refuse(self, name: str, row: int, fault: str) -> NoReturn:
        raise InvalidInputError(f"In {self.where(row)}, column {name!r} {fault}")

    def column(self, name: str, as_labels: bool = False) -> Column:
        """A column as numbers or, if it is text, as labels. `as_labels` lets text be mixed with numbers."""
        if name not in self._columns:
            try:
                self._columns[name] = self._convert(name, self.data[name])
            except cells.BadCellError as error:
                if not as_labels:
                    self.refuse(name, error.row, error.fault)
                return self._labelled(name, cells.as_text(self.data[name]))
        return self._columns[name]

    def readable(self, name: str) -> Column | None:
        try:
            return self.column(name)
        except InvalidInputError:
            return None

    def domain(self, name: str) -> Column:
        """Values from which to tell a column's range and kind, the same for every part of a table."""
        if name not in self.domains:
            return self.column(name)
        return replace(self, data=pa.table({name: self.domains[name]}), domains={}).column(name)

    def filled(self, name: str, needed: BoolArray | None = None, as_labels: bool = False) -> Column:
        """A column that has no empty cell in the rows where it is needed."""
        column = self.column(name, as_labels)
        if (
            column.empty is not None
            and (empty := column.empty if needed is None else column.empty & needed).any()
        ):
            others = f", as in {empty.sum() - 1:,} more rows" if empty.sum() > 1 else ""
            self.refuse(
                name, int(empty.argmax()), f"is empty or not finite{others}. Fill it in, or remove the row."
            )
        return column

    def numbers(self, name: str, needed: BoolArray | None = None) -> NDArray[np.number | np.bool_]:
        column = self.filled(name, needed)
        if column.labels:
            row = 0 if column.empty is None else int(column.empty.argmin())
            self.refuse(name, row, f"holds {column.labels[column.values[row]][:40]!r}. It must hold numbers.")
        return column.values

    def flags(self, name: str, needed: BoolArray | None = None) -> BoolArray:
        column = self.filled(name, needed)
        values = column.values.reshape(len(self), -1)[:, 0]
        if column.labels:
            values = np.array([cells.TRUTHS.get(label.lower(), 2) for label in column.labels])[values]
            values = values if column.empty is None else values * ~column.empty
        if values.dtype != np.bool_ and (wrong := (values != 0) & (values != 1)).any():
            row = int(wrong.argmax())
            self.refuse(name, row, f"holds {self.data[name][row].as_py()!r}. Use true and false, or 1 and 0.")
        return values.astype(np.bool_, copy=False)

    def _convert(self, name: str, array: pa.ChunkedArray) -> Column:
        if cells.is_text(array.type):
            text = cells.as_text(array)
            array = cells.parse(text, self.decimal)
            if array is None:
                return self._labelled(name, text)
        values, empty = cells.as_numbers(array)
        return Column(values.reshape(len(values), *self.shapes.get(name, values.shape[1:])), empty)

    def _labelled(self, name: str, text: pa.ChunkedArray) -> Column:
        whole = cells.as_text(self.domains[name]) if name in self.domains else text
        if self.origins[0].first_line:
            text, whole = cells.unquoted(text), cells.unquoted(whole)
        labels = pc.unique(whole).drop_null().sort()
        values, empty = cells.as_numbers(pc.index_in(text, labels).cast(pa.int64()))
        return Column(values, empty, tuple(labels.to_pylist()))


def tidy(table: Table) -> Table:
    """With nested columns spread out, names stripped, and no row or unnamed column that is wholly blank."""
    data = table.data
    while any(pa.types.is_struct(kind) and kind.num_fields for kind in data.schema.types):
        data = data.flatten()
    data = data.cast(pa.schema([column.with_type(_without_views(column.type)) for column in data.schema]))
    names = cells.unquoted(
        pa.chunked_array([[name.strip() for name in data.column_names]], pa.string())
    ).to_pylist()
    kept = [i for i, name in enumerate(names) if name or data[i].null_count < len(data)]
    names = [names[i] or f"Unnamed: {i}" for i in kept]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise InvalidInputError(f"{table.name} has two columns called {repeated!r}. Rename one.")
    table = replace(table, data=data.select(kept).rename_columns(names))
    if any(not column.null_count and not cells.is_text(column.type) for column in table.data.columns):
        return table
    blank = np.ones(len(table), np.bool_)
    for column in table.data.columns:
        blank &= (cells.as_text(column) if cells.is_text(column.type) else column).is_null().to_numpy()
    return table.take(np.flatnonzero(~blank)) if blank.any() else table


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars holds text as views, which few of Arrow's functions take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type))
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def stack(parts: list[pa.Table]) -> pa.Table:
    """The rows of several tables. A column that is text in one and numbers in another becomes text."""
    textual = {column.name for part in parts for column in part.schema if cells.is_text(column.type)}
    try:
        for name in textual if len(parts) > 1 else ():
            parts = [
                part.set_column(part.column_names.index(name), name, part[name].cast(pa.large_string()))
                if name in part.column_names
                else part
                for part in parts
            ]
        return pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException as error:
        raise InvalidInputError(
            f"The files' columns do not agree ({error}). Give them one layout."
        ) from error
