"""CSV, TSV and JSON files as Arrow tables. Arrow parses them; here only their layout is told."""

import csv
import json
import lzma
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.json

from gym_lstd.data.readers.cells import DECIMAL_COMMA
from gym_lstd.errors import FileFormatError, InvalidInputError

_HEAD_BYTES = 1 << 18
_HEAD_LINES = 200
_BLOCK_BYTES = 1 << 20
_THOUSANDS_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True)
class TextOptions:
    """What the user says of a text file."""

    encoding: str = "utf-8"
    decimal: str | None = None


@dataclass(frozen=True)
class Dialect:
    """How a CSV file is written. `header_lines` counts any title too."""

    delimiter: str
    decimal: str
    names: list[str]
    header_lines: int
    has_quotes: bool


@contextmanager
def _open(path: Path, options: TextOptions) -> Iterator[pa.NativeFile]:
    with ExitStack() as stack:
        source: object = path  # Arrow unpacks the other compressions itself
        if path.suffix.lower() == ".xz":
            source = stack.enter_context(lzma.open(path))
        elif path.suffix.lower() == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            members = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
            if len(members) != 1:
                raise FileFormatError(f"{path} holds {len(members)} files. Unpack it, and pass the folder.")
            source = stack.enter_context(archive.open(members[0]))
        yield stack.enter_context(
            pa.transcoding_input_stream(pa.input_stream(source), options.encoding, "utf-8")
        )


def _head(path: Path, options: TextOptions) -> str:
    with _open(path, options) as file:
        head = file.read(_HEAD_BYTES)
    return str(
        (head[: head.rfind(b"\n") + 1] or head if len(head) == _HEAD_BYTES else head).decode("utf-8-sig")
    )


def _blocks(path: Path, options: TextOptions, size: int | None) -> Iterator[pa.NativeFile]:
    """The file whole, or in blocks of whole records. Each block's types are then inferred from all of it."""
    with _open(path, options) as file:
        if size is None:
            yield file
            return
        rest = b""
        while block := file.read(size):
            block = rest + block
            cut = block.rfind(b"\n") + 1
            quotes = block.count(b'"', 0, cut) - block.count(b'\\"', 0, cut)
            cut = 0 if quotes % 2 else cut
            rest = block[cut:]
            if cut:
                yield pa.BufferReader(block[:cut])
        if rest.strip():
            yield pa.BufferReader(rest)


def find_dialect(path: Path, options: TextOptions) -> Dialect:
    """The delimiter that splits most lines alike, and the first line that it splits so."""
    head = _head(path, options)
    lines = head.splitlines(keepends=True)[:_HEAD_LINES]
    best: tuple[int, int, str, list[tuple[int, list[str]]]] = (0, 0, "", [])
    for delimiter in "\t;|,":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        records = [(reader.line_num, record) for record in reader if sum(map(bool, record)) > 1]
        for width, count in Counter(len(record) for _, record in records).most_common(1):
            if count > best[0]:
                best = (count, width, delimiter, records)
    _, width, delimiter, records = best
    if not records:
        raise FileFormatError(
            f"{path} has no columns. Pass a table with a header, and commas, semicolons or tabs in it."
        )
    # A spreadsheet pads a title with empty cells, so the header is the first line as full as the data.
    fullness = sorted(sum(map(bool, record)) for _, record in records)[len(records) // 2]
    at = next(
        i
        for i, (_, record) in enumerate(records)
        if sum(map(bool, record)) >= max(fullness - 1, min(3, fullness))
    )
    header_lines, names = records[at]
    if all(re.fullmatch(r"[-+.,\deE]*", name.strip()) for name in names):
        raise FileFormatError(f"{path} has no header. Add a first line with the names of its columns.")
    if len(names) != width:
        raise FileFormatError(
            f"The header of {path}, on line {header_lines}, has {len(names)} names and its rows have {width} "
            "cells. Name every column, and put quotes round cells that hold the delimiter."
        )
    body = [cell.strip() for _, record in records[at + 1 :] for cell in record]
    decimal = options.decimal or _decimal_mark(path, delimiter, body)
    return Dialect(delimiter, decimal, names, header_lines, has_quotes='"' in head)


def _decimal_mark(path: Path, delimiter: str, cells: list[str]) -> str:
    if any(DECIMAL_COMMA.fullmatch(cell) for cell in cells):
        return ","
    pointed = [cell for cell in cells if re.fullmatch(r"[-+]?\d*\.\d+", cell)]
    if delimiter == ";" and pointed and all(_THOUSANDS_POINT.fullmatch(cell) for cell in pointed):
        raise InvalidInputError(
            f"In {path}, the point in {pointed[0]} may mark decimals or thousands. Pass decimal='.' or ','."
        )
    return "."


def read_csv(path: Path, dialect: Dialect, options: TextOptions, size: int | None) -> Iterator[pa.Table]:
    # Empty lines are kept until later, so that a row's place gives its line.
    parsing = pyarrow.csv.ParseOptions(
        delimiter=dialect.delimiter, newlines_in_values=dialect.has_quotes, ignore_empty_lines=False
    )
    parsing.invalid_row_handler = lambda row: "error" if row.text.strip(f" \t{dialect.delimiter}") else "skip"
    converting = pyarrow.csv.ConvertOptions(decimal_point=dialect.decimal)
    for index, block in enumerate(_blocks(path, options, size)):
        reading = pyarrow.csv.ReadOptions(
            column_names=dialect.names,
            skip_rows=0 if index else dialect.header_lines,
            block_size=_BLOCK_BYTES,
        )
        table = pyarrow.csv.read_csv(block, reading, parsing, converting)
        if undecoded := [column.name for column in table.schema if pa.types.is_binary(column.type)]:
            raise UnicodeError(f"see column {undecoded[0]!r}")
        yield table


def read_json(path: Path, options: TextOptions, size: int | None) -> Iterator[pa.Table]:
    """JSON Lines, one object of columns, or a list of rows."""
    head = _head(path, options).lstrip()
    first_line, _, second_line = head.partition("\n")
    if head.startswith("[") or not (second_line.strip() and first_line.rstrip().endswith("}")):
        with _open(path, options) as file:
            text = file.read().decode("utf-8-sig")
        yield pa.Table.from_struct_array(pa.array(_json_records(text)))
        return
    reading = pyarrow.json.ReadOptions(block_size=64 * _BLOCK_BYTES)  # a line may hold a whole batch
    for block in _blocks(path, options, size):
        yield pyarrow.json.read_json(block, reading)


def _json_records(text: str) -> list[object]:
    records: list[object] = []
    decoder, blank, at = json.JSONDecoder(), re.compile(r"\s*"), 0
    while (at := blank.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        value, at = decoder.raw_decode(text, at)
        if isinstance(value, dict) and all(isinstance(column, dict) for column in value.values()):
            value = {name: list(column.values()) for name, column in value.items()}  # as pandas writes
        records += value if isinstance(value, list) else [value]
    return records
