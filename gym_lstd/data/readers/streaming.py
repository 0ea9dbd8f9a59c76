"""Files too large to hold, read in parts that each have whole episodes.

An episode's rows may lie anywhere in the files. So one pass deals the rows into temporary files by episode,
and learns the values that each column takes. Each part is then a fair sample, and all are coded alike.
"""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray
from gym_lstd.data.readers import cells
from gym_lstd.data.readers.assembly import assemble
from gym_lstd.data.readers.coding import MOST_LABELS
from gym_lstd.data.readers.endings import read_flags
from gym_lstd.data.readers.files import format_of, is_compressed
from gym_lstd.data.readers.guessing import choose, named_roles
from gym_lstd.data.readers.roles import Roles
from gym_lstd.data.readers.table import Table, stack
from gym_lstd.data.readers.tables import as_one, count_numbers, from_files
from gym_lstd.data.readers.text_files import TextOptions
from gym_lstd.progress import progress_bar
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.fields import Arguments

PART_BYTES = 40_000_000
_COMPRESSION = 4
_PLACE = "\0place"
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def size_in_memory(paths: list[Path]) -> int:
    """Roughly, in bytes."""
    import pyarrow.parquet

    def size(path: Path) -> int:
        try:
            if format_of(path) == "parquet":
                return 8 * count_numbers(pyarrow.parquet.read_metadata(path))
        except pa.ArrowException:
            return 0  # reading it will say what is wrong
        return path.stat().st_size * (_COMPRESSION if is_compressed(path) else 1)

    return sum(map(size, paths))


def read_parts(
    paths: list[Path], given: Roles, options: TextOptions, stated: Arguments
) -> Iterator[Transitions]:
    count = max(-(-size_in_memory(paths) // PART_BYTES), 1)
    blocks = from_files(paths, given, options, PART_BYTES)
    with TemporaryDirectory(prefix="gym-lstd-") as folder:
        last = _deal(blocks, given, count, Path(folder), str(paths[0]))
        stated, choice = last.stated | stated, None
        for file in sorted(Path(folder).iterdir(), key=lambda file: int(file.name)):
            table = _gather(file, last)
            if choice is None:
                choice, line = choose(table, given, stated.get("time_limit"))
            else:
                line = choice.timeline(table)
            log = assemble(line, choice, stated)
            del table, line
            if log.time_limit:
                stated = stated | {"time_limit": log.time_limit}
            yield log


def _deal(blocks: Iterator[Table], given: Roles, count: int, folder: Path, source: str) -> Table:
    """Write the parts, and return an empty table that knows the files and the columns' values."""
    first = as_one([block for block in [next(blocks, None)] if block], source)
    roles = named_roles(first, given)
    key = [*roles.get("episode", ()), *roles.get("environment", ())][:1]
    domains: dict[str, pa.ChunkedArray | None] = {}
    size_read = 0
    with progress_bar("reading", count, None) as bar:
        for block in chain([first], blocks):
            before, size_read = size_read // PART_BYTES, size_read + block.data.nbytes
            parts = (
                (_hashes(block, key[0]) % np.uint64(count)).astype(np.int64)
                if key
                else np.where(_is_unfinished(block, roles), size_read // PART_BYTES, before)
            )
            order = np.argsort(parts, kind="stable")
            data = block.data.append_column(_PLACE, pa.array(block.places)).take(order)
            for part, start, size in zip(
                *np.unique(parts[order], return_index=True, return_counts=True), strict=True
            ):
                with (folder / str(part)).open("ab") as file, pa.ipc.new_stream(file, data.schema) as writer:
                    writer.write_table(data.slice(start, size))
            for name in block.names:
                if domains.get(name, True) is not None:
                    domains[name] = _widened(domains.get(name), block.data[name])
            bar.update(size_read // PART_BYTES - before)
    known = {name: values for name, values in domains.items() if values is not None}
    return replace(block, data=pa.table({}), rows=None, domains=known)


def _hashes(block: Table, name: str) -> NDArray[np.uint64]:
    column = block.filled(name, as_labels=True)
    values = column.values.reshape(len(block), -1)[:, 0]
    if column.labels:
        values = np.array([zlib.crc32(label.encode()) for label in column.labels])[values]
    return values.astype(np.int64).astype(np.uint64) * _GOLDEN >> np.uint64(32)


def _is_unfinished(block: Table, roles: Roles) -> BoolArray:
    """The rows of the block's last episode, which go with the following block."""
    if "start" in roles:
        starts = np.flatnonzero(block.flags(roles["start"][0]))
    else:
        terminated, truncated, _ = read_flags(block, roles)
        starts = np.flatnonzero(terminated | truncated) + 1
    if not len(starts) and "step" in roles:
        starts = np.flatnonzero(np.diff(block.column(roles["step"][0]).values) < 0) + 1
    return np.asarray(np.arange(len(block)) >= (starts[-1] if len(starts) else len(block)))


def _widened(known: pa.ChunkedArray | None, column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The distinct values so far. Past a limit, only some and the extremes of numbers, and None of others."""
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if not is_number and not cells.is_text(column.type):
        return None
    column = column if is_number else cells.as_text(column)
    is_full = known is not None and len(known) > MOST_LABELS
    if pa.types.is_floating(column.type) and is_full:
        return known
    values = pc.unique(column.slice(0, 4 * MOST_LABELS))
    if len(values) <= MOST_LABELS or not is_number:
        values = pc.unique(column)
    else:
        values = pa.concat_arrays([values, pa.array(pc.min_max(column).as_py().values(), column.type)])
    values = pc.unique(stack([pa.table({"": part}) for part in (known, values) if part is not None])[""])
    if len(values) > MOST_LABELS:
        if not is_number or cells.is_text(values.type):
            return None
        ranked = values.drop_null().sort()
        values = pa.concat_arrays([ranked[: MOST_LABELS + 1], ranked[-1:]])
    return pa.chunked_array([values])


def _gather(path: Path, template: Table) -> Table:
    pieces = []
    with pa.OSFile(str(path)) as file:
        while file.tell() < file.size():
            pieces.append(pa.ipc.open_stream(file).read_all())
    path.unlink()
    data = stack(pieces)
    return replace(template, data=data.drop_columns(_PLACE), rows=data[_PLACE].to_numpy())
