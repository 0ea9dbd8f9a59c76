"""`Transitions` as a table with one row per step, which `read_log` reads back."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gym_lstd import spaces, storage
from gym_lstd.errors import FileFormatError
from gym_lstd.spaces import Array, Batch, Space
from gym_lstd.storage.files import as_path
from gym_lstd.storage.records import Decoder, Encoder
from gym_lstd.transitions.fields import Arguments, Fields
from gym_lstd.transitions.infos import flat
from gym_lstd.transitions.layout import Ending

if TYPE_CHECKING:
    import pyarrow as pa

_METADATA = b"gym_lstd"
_STATED = ("observation_space", "action_space", "time_limit", "names", "notes")
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_OWN_NAMES = re.compile(
    r"episode|step|action(_\d+|_probability)?|reward|terminated|truncated|ending|clusters|dates|next_.*"
)
_STAYS_TEXT = re.compile(r"(?!(true|false)$)[^\W\d_]", re.IGNORECASE)


def flattened(batch: Batch) -> list[Array]:
    """One array for each coordinate."""
    return [column for array in spaces.leaves(batch) for column in array.reshape(len(array), -1).T]


def unflattened(values: NDArray[np.generic], space: Space | None) -> Batch:
    """Rows of coordinates as a batch with the layout of `space`."""
    if space is None or (space.shape is not None and values.shape[1:] == space.shape):
        return values
    rows, at = values.reshape(len(values), -1), 0
    if sum(array.size for array in spaces.leaves(spaces.empty_batch(space, 1))) != rows.shape[1]:
        return values  # checking it against the space will say what is wrong

    def cut(room: NDArray[np.generic]) -> NDArray[np.generic]:
        nonlocal at
        at += room.size
        part = rows[:, at - room.size : at].reshape(-1, *room.shape[1:])
        return part.astype(room.dtype) if (part.astype(room.dtype) == part).all() else part

    return spaces.map_batch(cut, spaces.empty_batch(space, 1))


def observed_columns(
    observations: Batch, names: Sequence[str] | None, categories: Mapping[str, Sequence[str]]
) -> dict[str, NDArray[np.generic]]:
    """Observations by the names of their columns, with each category as its labels."""
    coordinates = flattened(observations)
    names = names or (
        [f"obs_{i}" for i in range(len(coordinates))]
        if np.ndim(spaces.leaves(observations)[0]) > 1 or coordinates[1:]
        else ["obs"]
    )
    columns: dict[str, NDArray[np.generic]] = {}
    firsts = {f"{name}={labels[0]}": name for name, labels in categories.items()}
    at = 0
    while at < len(names):
        name, values, width = names[at], coordinates[at], 1
        if name in firsts:
            name, width = firsts[name], len(categories[firsts[name]])
            values = np.argmax(coordinates[at : at + width], axis=0)
        columns[name] = np.array(categories[name])[values] if name in categories else values
        at += width
    return columns


def as_arrow(log: Fields) -> "pa.Table":
    import pyarrow as pa

    def own(name: str) -> str:
        return f"obs_{name}" if _OWN_NAMES.fullmatch(name.lower()) else name

    def numbered(name: str, batch: Batch) -> dict[str, NDArray[np.generic]]:
        parts = flattened(batch)
        return {f"{name}_{i}": part for i, part in enumerate(parts)} if parts[1:] else {name: parts[0]}

    columns: dict[str, object] = {"episode": log.episodes, "step": log.steps}
    columns |= {
        own(name): values
        for name, values in observed_columns(log.observations, log.names, log.categories).items()
    }
    columns |= numbered(
        "action", np.array(log.action_labels)[np.asarray(log.actions)] if log.action_labels else log.actions
    )
    columns["reward"] = log.rewards
    for name, values in observed_columns(log.next_observations, log.names, log.categories).items():
        columns[f"next_{own(name)}"] = pa.array(
            values, mask=None if log.next_known.all() else ~log.next_known
        )
    columns |= {"terminated": log.terminated, "truncated": log.truncated}
    columns["ending"] = pa.array([ending.name.lower() for ending in Ending]).take(log.endings)
    optional = {
        "durations": log.durations if (log.durations != 1).any() else None,
        "action_probability": log.action_probabilities,
        "clusters": log.clusters,
        "dates": log.dates,
        "mask": log.masks,
        "next_mask": log.next_masks,
    }
    for name, batch in (optional | flat(log.extras)).items():
        if batch is not None:
            columns = columns | {
                key: part for key, part in numbered(name, batch).items() if key not in columns
            }
    return pa.table(columns)


def table_suffix(path: storage.FilePath) -> str | None:
    name = as_path(path)
    suffix = (name.with_suffix("") if name.suffix in _COMPRESSIONS else name).suffix.lower()
    return suffix if suffix in (".parquet", *_DELIMITERS) else None


def write(log: Fields, path: storage.FilePath) -> None:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    table, suffix = as_arrow(log), table_suffix(path)
    with storage.replacing(path) as file:
        if suffix == ".parquet":
            pyarrow.parquet.write_table(
                table.replace_schema_metadata({_METADATA: _described(log, table.column_names)}), file
            )
            return
        table = pa.table({_as_text(name): _for_text_file(table[name]) for name in table.column_names})
        compression = _COMPRESSIONS.get(Path(path).suffix)
        # Closing a compressed stream closes its file, so it gets a handle of its own.
        with pa.output_stream(file.name, compression=compression) as stream:
            pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(delimiter=_DELIMITERS[str(suffix)]))


def _as_text(text: str) -> str:
    """With a leading apostrophe wherever a spreadsheet would see a formula, a number or a date."""
    return text if _STAYS_TEXT.match(text) or not text else f"'{text}"


def _for_text_file(column: "pa.ChunkedArray") -> "pa.ChunkedArray | pa.Array":
    import pyarrow as pa

    if pa.types.is_float32(column.type):
        return column.cast(pa.float64())  # its short form would be read back as another double
    if not pa.types.is_string(column.type):
        return column
    coded = column.combine_chunks().dictionary_encode()
    return pa.array([_as_text(label) for label in coded.dictionary.to_pylist()], pa.string()).take(
        coded.indices
    )


def _described(log: Fields, columns: list[str]) -> str:
    encoder = Encoder()
    record = encoder.encode({name: getattr(log, name) for name in _STATED})
    arrays = {name: (array.tolist(), array.dtype.name) for name, array in encoder.arrays.items()}
    return json.dumps({"record": record, "arrays": arrays, "columns": columns})


def stated_in(schema: "pa.Schema") -> Arguments:
    """The arguments of `Transitions` that `write` put in a Parquet file, unless its columns have changed."""
    if _METADATA not in (schema.metadata or {}):
        return {}
    try:
        header = json.loads(schema.metadata[_METADATA])
        stated = Decoder(lambda name: np.array(*header["arrays"][name])).decode(header["record"])
        is_unchanged = set(header["columns"]) <= set(schema.names)
        return {name: stated[name] for name in _STATED} if is_unchanged else {}
    except (ValueError, LookupError, TypeError) as error:
        raise FileFormatError(f"The table's own description is damaged ({error}). Save it again.") from error
