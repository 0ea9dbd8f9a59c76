"""What cells hold: numbers, numbers written as text, lists of numbers, or labels."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray

TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1"], 1) | dict.fromkeys(["false", "f", "no", "n", "0"], 0)
DECIMAL_COMMA = re.compile(r"[-+]?(\d{1,3}(\.\d{3})+,\d+|\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)([eE][-+]?\d+)?")

_SAMPLE_CELLS = 200
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_LIKE_A_NUMBER = re.compile(r"[-+−(]?[$€£¥]?\s?[-+]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[%$€£¥)-]?")  # noqa: RUF001
_GROUPED = {",": r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$", ".": r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"}
_LIST = re.compile(r"(array\(|tensor\()?[\[(].*[\])]|[-+.\deE]+(,? +[-+.\deE]+)+", re.DOTALL)
_NOT_NUMBERS = ["na", "n/a", "nan", "null", "none", "#n/a", "-", "inf", "-inf"]


class BadCellError(Exception):
    """A cell that does not fit its column. The table adds where it lies."""

    def __init__(self, row: int, fault: str) -> None:
        self.row, self.fault = row, fault


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return is_text(kind.value_type)
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def unquoted(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Less the apostrophe that keeps text from being a formula or a number in a spreadsheet."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, r"(?i)^'(\PL|true$|false$)", r"\1")


def as_text(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Stripped text, with nulls for blanks."""
    text = pc.utf8_trim_whitespace(array.cast(pa.large_string()))
    return pc.if_else(pc.equal(pc.binary_length(text), 0), None, text)


def parse(text: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray | None:
    """The numbers, flags or lists that a column of text spells. None if it holds labels."""
    present = text.drop_null()
    sample = present.take(np.linspace(0, len(present) - 1, min(len(present), _SAMPLE_CELLS), dtype=int))
    sample = [cell for cell in sample.to_pylist() if cell.lower() not in _NOT_NUMBERS]
    if sum(bool(_LIKE_A_NUMBER.fullmatch(cell)) and not _is_list(cell) for cell in sample) > len(sample) / 2:
        return (
            None
            if all(cell.count(".") == 2 and len(cell) <= 10 for cell in sample)
            else _numbers(text, decimal, sample)
        )
    if sum(map(_is_list, sample)) > len(sample) / 2:
        return _lists(text)
    if sample and all(cell.lower() in ("true", "false") for cell in sample):
        lower = pc.utf8_lower(text)
        _require(text, pc.is_in(lower, pa.array(["true", "false"])), "Use true and false.")
        return pc.equal(lower, "true")
    return None


def _is_list(cell: str) -> bool:
    is_grouped = re.fullmatch(r"-?\d{1,3}( \d{3})+([.,]\d+)?|\([\d.,]+\d\)", cell)
    return bool(_LIST.fullmatch(cell) and not is_grouped and re.search(r"\d|true|false", cell, re.IGNORECASE))


def _require(text: pa.ChunkedArray, fits: pa.ChunkedArray, remedy: str) -> None:
    row = pc.index(pc.or_kleene(fits, text.is_null()), False).as_py()
    if row >= 0:
        raise BadCellError(row, f"holds {text[row].as_py()[:40]!r}. {remedy}")


def _numbers(text: pa.ChunkedArray, decimal: str | None, sample: list[str]) -> pa.ChunkedArray:
    if decimal is None and any(DECIMAL_COMMA.fullmatch(cell) for cell in sample):
        decimal = ","
    elif decimal is None and any("." in cell and "," in cell for cell in sample):
        decimal = "."
    plain = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(_NOT_NUMBERS)), None, text)
    plain = pc.replace_substring(pc.utf8_ltrim(plain, "+"), "\N{MINUS SIGN}", "-")
    if decimal:
        ungrouped = pc.replace_substring(plain, "." if decimal == "," else ",", "")
        plain = pc.if_else(pc.match_substring_regex(plain, _GROUPED[decimal]), ungrouped, plain)
        plain = pc.replace_substring(plain, ",", ".") if decimal == "," else plain
    else:
        _require(
            text,
            pc.invert(pc.match_substring(text, ",")),
            "Its comma may mark decimals or thousands. Pass decimal=',' or decimal='.'.",
        )
    fits = pc.or_kleene(pc.match_substring_regex(plain, _NUMBER), plain.is_null())
    _require(
        text, fits, "The column holds numbers, so write a plain number there, with no unit or sign of one."
    )
    is_whole = pc.all(pc.match_substring_regex(plain, r"^-?\d{1,18}$")).as_py()
    return plain.cast(pa.int64() if is_whole else pa.float64())


def _lists(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists as JSON, Python or NumPy print them. Nothing is evaluated."""
    bare = pc.ascii_lower(text)
    if pc.any(pc.match_substring(bare, "(")).as_py():
        bare = pc.replace_substring_regex(bare, r"dtype=[\w.]+|(array|tensor|np\.\w+)?\(|\)", " ")
    for old, new in {"[": " ", "]": " ", ",": " ", "true": "1", "false": "0"}.items():
        bare = pc.replace_substring(bare, old, new)
    lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(bare)).combine_chunks()
    try:
        numbers = lists.values.cast(pa.float64())
    except pa.ArrowInvalid:
        first = pc.index(pc.match_substring_regex(lists.flatten(), _NUMBER), False).as_py()
        row = pc.list_parent_indices(lists)[first].as_py()
        raise BadCellError(row, f"holds {text[row].as_py()[:40]!r}. Write a whole list of numbers.") from None
    return pa.chunked_array([type(lists).from_arrays(lists.offsets, numbers, mask=lists.is_null())])


def as_numbers(array: pa.ChunkedArray) -> tuple[NDArray[np.number | np.bool_], BoolArray | None]:
    """The values, with one row per cell, and which cells are empty or not finite, if any are."""
    kind = array.type
    if is_list(kind):
        return _list_numbers(array)
    if isinstance(kind, pa.BaseExtensionType):
        return as_numbers(array.cast(kind.storage_type))
    if pa.types.is_dictionary(kind):
        return as_numbers(array.cast(kind.value_type))
    if pa.types.is_temporal(kind):
        array = array.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
    elif pa.types.is_decimal(kind) or pa.types.is_null(kind) or pa.types.is_float16(kind):
        array = array.cast(pa.float64())
    elif not pa.types.is_primitive(kind):
        raise BadCellError(0, f"holds {kind}. It must hold numbers, lists of numbers, or text in UTF-8.")
    empty = None
    if array.null_count:
        empty, array = array.is_null().to_numpy(), array.fill_null(pa.scalar(0).cast(array.type))
    values = array.to_numpy()
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        empty, values = ~finite if empty is None else empty | ~finite, np.where(finite, values, 0)
    return values, empty


def _list_numbers(array: pa.ChunkedArray) -> tuple[NDArray[np.number | np.bool_], BoolArray | None]:
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    width = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    present = lengths > 0
    if (wrong := present & (lengths != width)).any():
        row = int(wrong.argmax())
        raise BadCellError(row, f"holds {lengths[row]} numbers where others hold {width}. Make them equal.")
    try:
        items, bad = as_numbers(pc.list_flatten(array))
    except BadCellError as error:
        raise BadCellError(
            int(np.flatnonzero(present)[error.row // width]) if width else 0, error.fault
        ) from None
    values = items.reshape(int(present.sum()), width, *items.shape[1:])
    empty = ~present
    if empty.any():
        values, items = np.zeros((len(array), *values.shape[1:]), values.dtype), values
        values[present] = items
    if bad is not None:
        empty[present] = bad.reshape(-1, width).any(axis=1)
    return values, empty if empty.any() else None
