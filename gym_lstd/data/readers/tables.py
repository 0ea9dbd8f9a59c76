"""Frames, files, folders and patterns as tables."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from lzma import LZMAError
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from gym_lstd.data.readers import text_files
from gym_lstd.data.readers.arrays import from_arrays, read_npz, split_by_episode, with_batches_spread
from gym_lstd.data.readers.files import format_of
from gym_lstd.data.readers.roles import Roles, role_of
from gym_lstd.data.readers.table import Origin, Table, stack, tidy
from gym_lstd.data.readers.text_files import TextOptions
from gym_lstd.errors import FileFormatError, GymLSTDError, InvalidInputError
from gym_lstd.transitions.tabular import stated_in

if TYPE_CHECKING:
    import pandas

_NUMBER_BYTES = 8
_MUCH_BYTES = 500_000_000


def from_memory(source: object, given: Roles) -> list[Table]:
    """A DataFrame, an Arrow table, a dict of arrays or a list of rows, or a list of such as if of files."""
    parts = split_by_episode(source, given) if isinstance(source, Mapping) else source
    if not isinstance(parts, Sequence) or is_row(parts[0]):
        return [table for table in [_from_one(source, given)] if len(table)]
    tables = [_from_one(part, given) for part in parts]
    first_rows = tuple(
        np.cumsum([0, *(int(table.places.max(initial=-1)) + 1 for table in tables[:-1])]).tolist()
    )
    origins = tuple(Origin(f"part {index} of the log") for index in range(len(tables)))
    return [
        replace(table, origins=origins, first_rows=first_rows, rows=table.places + first)
        for table, first in zip(tables, first_rows, strict=True)
        if len(table)
    ]


def is_row(item: object) -> bool:
    """Whether a list's item is one step, and not a dict of arrays."""
    if not isinstance(item, Mapping):
        return False
    rewards = [value for name, value in item.items() if role_of(str(name), {}) == "reward"]
    return any(np.isscalar(value) for value in rewards or item.values())


def _from_one(source: object, given: Roles) -> Table:
    if isinstance(source, Mapping):
        return tidy(from_arrays(source, given))
    try:
        if hasattr(source, "reset_index"):
            data = _from_pandas(source)
        elif isinstance(source, Sequence):
            data = _from_columns({key: [row.get(key) for row in source] for key in source[0]})
        else:
            data = pa.table(
                source.collect()
                if hasattr(source, "collect_schema") and hasattr(source, "collect")
                else source
            )
    except pa.ArrowException as error:
        raise InvalidInputError(f"Cannot read the table ({error}). Give each column one type.") from error
    return with_batches_spread(tidy(Table(data, stated=stated_in(data.schema))), given)


def _from_pandas(frame: "pandas.DataFrame") -> pa.Table:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    names = ["_".join(map(str, name)).rstrip("_") if isinstance(name, tuple) else str(name) for name in frame]
    if len(set(names)) < len(names):
        raise InvalidInputError(
            f"The table has two columns called {max(names, key=names.count)!r}. Rename one."
        )
    return _from_columns({name: frame.iloc[:, i] for i, name in enumerate(names)})


def _from_columns(columns: Mapping[str, Sequence[object]]) -> pa.Table:
    arrays = {}
    for name, values in columns.items():
        try:
            arrays[name] = pa.array(values, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):
            # Mixed cells are read as they print, so a message can name the odd one.
            arrays[name] = pa.array([_as_cell(value) for value in values], pa.string())
    return pa.table(arrays)


def _as_cell(value: object) -> str | None:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return None
    return str(value.tolist() if hasattr(value, "tolist") else value)


def from_files(
    paths: list[Path], given: Roles, options: TextOptions, size: int | None = None
) -> Iterator[Table]:
    """Each file whole, or in blocks of about `size` bytes. Every block knows the files up to its own."""
    origins: tuple[Origin, ...] = ()
    first_rows: tuple[int, ...] = ()
    count, names = 0, None
    for path in paths:
        first_rows += (count,)
        for index, block in enumerate(_blocks(path, given, options, size)):
            origins += block.origins if index == 0 else ()
            if len(paths) > 1 or size:
                block = replace(
                    block, rows=count + np.arange(len(block)), origins=origins, first_rows=first_rows
                )
            count += len(block)
            block = tidy(block)
            if len(block):
                names = names or block.names
                _require_same_roles(path, names, block.names, given)
                yield block


def _require_same_roles(path: Path, expected: list[str], names: list[str], given: Roles) -> None:
    if odd := [name for name in sorted(set(expected) ^ set(names)) if role_of(name, given)]:
        raise InvalidInputError(
            f"{path} and the files before it differ in the column {odd[0]!r}. Pass files of one layout, "
            "with a pattern such as 'logs/day*.csv'."
        )


def _blocks(path: Path, given: Roles, options: TextOptions, size: int | None) -> Iterator[Table]:
    kind = format_of(path)
    try:
        if kind == "npz":
            yield read_npz(path, given)
        elif kind == "csv":
            dialect = text_files.find_dialect(path, options)
            origins = (Origin(str(path), first_line=dialect.header_lines + 1),)
            decimal = options.decimal or ("," if dialect.decimal == "," else None)
            for data in text_files.read_csv(path, dialect, options, size):
                yield Table(data, origins, decimal=decimal)
        else:
            is_json = kind == "json"
            for data in text_files.read_json(path, options, size) if is_json else _read_parquet(path, size):
                origins = (Origin(str(path), first_line=1 if is_json else None),)
                table = Table(_with_folder_columns(data, path), origins, stated=stated_in(data.schema))
                yield with_batches_spread(table, given)
    except GymLSTDError:
        raise
    except (UnicodeError, LookupError) as error:
        raise FileFormatError(
            f"{path} is not text in {options.encoding} ({error}). Save it as UTF-8, or pass encoding=."
        ) from error
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        TypeError,
        EOFError,
        csv.Error,
        LZMAError,
        BadZipFile,
    ) as error:
        raise FileFormatError(
            f"Cannot read {path} as {kind.upper()}: {str(error)[:300]}. Mend the file, or save it again."
        ) from error


def _read_parquet(path: Path, size: int | None) -> Iterator[pa.Table]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
        if size is None:
            yield file.read()
            return
        numbers = count_numbers(file.metadata) / max(file.metadata.num_rows, 1)
        for batch in file.iter_batches(max(int(size / _NUMBER_BYTES / max(numbers, 1)), 1)):
            yield pa.Table.from_batches([batch])


def count_numbers(metadata: "pa.parquet.FileMetaData") -> int:
    groups = (metadata.row_group(i) for i in range(metadata.num_row_groups))
    return sum(group.column(i).num_values for group in groups for i in range(group.num_columns))


def _with_folder_columns(data: pa.Table, path: Path) -> pa.Table:
    """A partitioned dataset keeps some columns in the names of its folders, as in day=3/part-0.parquet."""
    for folder in path.parents:
        name, equals, value = folder.name.partition("=")
        if not equals:
            break
        if name not in data.column_names:
            data = data.append_column(name, pa.repeat(value, len(data)))
    return data


def release_memory() -> None:
    """Arrow keeps what a large table took, and NumPy cannot use that."""
    pool = pa.default_memory_pool()
    if (pool.max_memory() or 0) > _MUCH_BYTES:
        pool.release_unused()


def as_one(tables: list[Table], source: str) -> Table:
    if not tables:
        raise InvalidInputError(f"{source} has no rows. Pass a log with at least one step.")
    if len(tables) == 1:
        return tables[0]
    rows = np.concatenate([table.places for table in tables])
    return replace(tables[-1], data=stack([table.data for table in tables]), rows=rows)
