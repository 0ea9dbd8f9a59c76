"""Columns as observations, actions, masks and action probabilities."""

from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.data.readers.roles import words
from gym_lstd.data.readers.table import Column, Table
from gym_lstd.errors import InvalidInputError
from gym_lstd.spaces import Space

MOST_LABELS = 1000
_MOST_STATES = 100_000
_ROWS_PER_ACTION = 20
_STRAY = 20  # times rarer than its twin
_BLOCK_ROWS = 8192
_LONGEST_LABEL = 64

Numbers = NDArray[np.number | np.bool_]


@dataclass(frozen=True, eq=False)
class Observed:
    """Observations, the next observations that the table gives, and which rows have all of those."""

    now: Numbers
    following: Numbers | None
    given: BoolArray | None
    space: Space | None
    names: list[str] | None
    categories: dict[str, list[str]]


def observations(table: Table, pairs: dict[str, str | None], lasts: BoolArray) -> Observed:
    """One array from the columns in `pairs`, each of which leads to that of its next values, or None.

    `lasts` marks the rows that the following row does not carry on from.
    """
    if not pairs:
        return Observed(np.zeros(len(table), np.int64), None, None, Discrete(1), None, {})
    parts = [_part(table, name, later, is_alone=len(pairs) == 1) for name, later in pairs.items()]
    names = [name for part in parts for name in part.names or ()]
    categories = {name: labels for part in parts for name, labels in part.categories.items()}
    first = parts[0].now
    space = _lone_space(table, pairs, first, categories) if len(names) == 1 else None
    keeps_type = space is not None or (len(parts) == 1 and first.ndim > 1 and first.dtype == np.uint8)
    now = _side_by_side([part.now for part in parts], keeps_type)
    if space is None and len(names) == 1 and names[0].endswith("_0"):  # the first coordinate of a vector
        now = now.reshape(-1, 1)
    if all(part.following is None for part in parts):
        return Observed(now, None, None, space, names, categories)

    following, given = [], np.ones(len(table), np.bool_)
    for part in parts:
        later = part.following
        if later is None:
            # After an episode's last step, a column with no next values is known only if it never changes.
            later = np.roll(part.now, -1, axis=0)
            later[lasts] = part.now[lasts]
            given &= ~lasts | np.array_equal(later, part.now)
        elif part.given is not None:
            given &= part.given
        following.append(later)
    return Observed(
        now, _side_by_side(following, keeps_type).reshape(now.shape), given, space, names, categories
    )


def _part(table: Table, name: str, later: str | None, is_alone: bool) -> Observed:
    """One column. Text becomes a 0/1 coordinate for each label, or the label's index if it is alone."""
    columns, given = [table.filled(name)], None
    if later:
        following = table.column(later)
        given = None if following.empty is None else ~following.empty
        if given is None or given.any():
            if following.values.size != columns[0].values.size or bool(following.labels) != bool(
                columns[0].labels
            ):
                table.refuse(later, 0, f"is not of the same kind as {name!r}. Give both one layout.")
            columns.append(following)
    values, width = [column.values for column in columns], columns[0].values[0].size
    names, categories = [name] if width == 1 else [f"{name}_{i}" for i in range(width)], {}
    if columns[0].labels:
        labels = categories[name] = _shared_labels(table, name, columns)
        values = [np.searchsorted(labels, column.labels or ())[column.values] for column in columns]
        if not is_alone:
            values = [codes[:, np.newaxis] == np.arange(len(labels)) for codes in values]
            names = [f"{name}={label}" for label in labels]
    return Observed(values[0], values[1] if values[1:] else None, given, None, names, categories)


def _shared_labels(table: Table, name: str, columns: list[Column]) -> list[str]:
    labels = sorted({label for column in columns for label in column.labels or ()})
    if min(map(len, labels)) > _LONGEST_LABEL:
        table.refuse(
            name,
            0,
            "holds encoded objects, such as RLlib's compressed pickles. Nothing in a log is unpickled, since "
            "that can run code. Write it with output_compress_columns=[], or decode the column yourself.",
        )
    if len(labels) > MOST_LABELS:
        raise InvalidInputError(
            f"Column {name!r} has {len(labels):,} different labels, past the limit of {MOST_LABELS:,}. Group "
            "the rare ones, or leave the column out."
        )
    _require_one_spelling(table, name, columns[0])
    return labels


def _require_one_spelling(table: Table, name: str, column: Column) -> None:
    """Refuse a rare label that is a common one but for its case, its accents' form or a stray mark."""
    labels = column.labels or ()
    counts, spellings = np.bincount(column.values, minlength=len(labels)), dict[str, int]()
    for code in np.argsort(-counts).tolist():
        usual = spellings.setdefault(normalize("NFKC", labels[code]).casefold().strip(".\0"), code)
        if 0 < counts[code] < counts[usual] / _STRAY:
            row = int((column.values == code).argmax())
            table.refuse(
                name, row, f"holds {labels[code]!r} where others hold {labels[usual]!r}. Spell them alike."
            )


def _lone_space(
    table: Table, pairs: dict[str, str | None], values: Numbers, categories: dict[str, list[str]]
) -> Space | None:
    """Discrete for a lone column of labels or of small whole numbers."""
    if categories:
        return Discrete(len(*categories.values()))
    if values.dtype.kind == "f":
        return None
    domains = [table.domain(name).values for pair in pairs.items() for name in pair if name]
    if any((domain != np.round(domain)).any() for domain in domains if domain.dtype.kind == "f"):
        return None
    low, high = min(0, *(int(part.min()) for part in domains)), max(int(part.max()) for part in domains)
    return Discrete(high - low + 1, start=low) if high - low < _MOST_STATES else None


def _side_by_side(parts: list[Numbers], keeps_type: bool = False) -> Numbers:
    kinds = {part.dtype for part in parts}
    dtype = parts[0].dtype if keeps_type or kinds == {np.dtype(np.float32)} else np.float64
    if len(parts) == 1:
        return np.array(parts[0], dtype=dtype)
    parts = [part.reshape(len(part), -1) for part in parts]
    joined = np.empty((len(parts[0]), sum(part.shape[1] for part in parts)), dtype)
    for start in range(
        0, len(joined), _BLOCK_ROWS
    ):  # a block stays in the cache while its columns are filled
        block = slice(start, start + _BLOCK_ROWS)
        np.concatenate([part[block] for part in parts], axis=1, out=joined[block], casting="unsafe")
    return joined


def numbers(table: Table, names: list[str], needed: BoolArray | None) -> Numbers:
    parts = [table.numbers(name, needed) for name in names]
    return parts[0] if len(parts) == 1 else _side_by_side(parts)


def actions(
    table: Table, names: list[str], needed: BoolArray | None, count: int | None
) -> tuple[Numbers, Discrete | None, list[str] | None]:
    """The actions, their space if it is discrete, and their labels if they have any.

    `count` is how many actions a mask or a list of probabilities shows.
    """
    column = table.filled(names[0], needed)
    if len(names) > 1 or column.values[0].size > 1:
        return _side_by_side([table.numbers(name, needed) for name in names]), None, None
    if column.labels:
        labels = _shared_labels(table, names[0], [column])
        return column.values, Discrete(len(labels)), labels
    domain = table.domain(names[0])
    taken = domain.values if domain.empty is None else domain.values[~domain.empty]
    if taken.dtype.kind == "f" and (taken != np.round(taken)).any():
        return column.values.reshape(-1, 1), None, None
    codes, low, high = column.values.ravel().astype(np.int64, copy=False), int(taken.min()), int(taken.max())
    if count and low >= 0 and high <= count:
        return codes, Discrete(count, start=int(high == count)), None
    if high - min(low, 0) < MOST_LABELS:
        return codes, Discrete(high - min(low, 0) + 1, start=min(low, 0)), None
    ids = np.unique(taken.astype(np.int64))
    if len(ids) <= min(MOST_LABELS, len(table) / _ROWS_PER_ACTION):
        return np.searchsorted(ids, codes), Discrete(len(ids)), [str(label) for label in ids]
    return column.values.astype(np.float64).reshape(-1, 1), None, None


def action_probabilities(
    table: Table, names: list[str], codes: IntArray | None, needed: BoolArray | None
) -> FloatArray:
    """Those of the logged actions, from theirs or from all actions', or from the logarithms of either."""
    values = numbers(table, names, needed).astype(np.float64, copy=False).reshape(len(table), -1)
    if {"log", "logp", "logprob"} & set(words(names[0])) and "logging" not in words(names[0]):
        values = np.exp(values)
    if values.shape[1] > 1 and (codes is None or codes.max() >= values.shape[1]):
        table.refuse(names[0], 0, "does not hold one probability for each action. Pass action_probability=.")
    chosen = values[:, 0] if values.shape[1] == 1 else values[np.arange(len(table)), codes]
    wrong = (chosen <= 0) | (chosen > (np.inf if codes is None else 1 + 1e-6))
    if (wrong := wrong if needed is None else wrong & needed).any():
        row = int(wrong.argmax())
        table.refuse(
            names[0],
            row,
            f"gives the logged action a probability of {chosen[row]}. It must be above 0 and at most 1. "
            "If the column holds something else, pass ignore= with its name.",
        )
    return chosen
