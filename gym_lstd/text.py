"""Text in observations, such as MiniGrid's mission. It is held as bytes, so that every batch is numbers."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from gym_lstd.errors import UnsupportedError

_BYTES_WITHOUT_LIMIT = 384  # BabyAI's longest missions take about 300


class TextBytes(spaces.Box):
    """A text as `length` bytes of UTF-8, filled up with zeros."""

    def __init__(self, length: int) -> None:
        super().__init__(0, 255, (length,), np.uint8)
        self.length = length

    def encoded(self, texts: object) -> NDArray[Any]:
        """One text or several. Bytes stay as they are."""
        given = np.asarray(texts)
        if given.dtype.kind not in "UO":
            return given
        coded = np.char.encode(given.astype(str))
        if coded.itemsize > self.length:
            raise UnsupportedError(
                f"An observation holds a text of {coded.itemsize:,} bytes, past the limit of "
                f"{self.length:,}. Give it a gymnasium.spaces.Text with its greatest length."
            )
        return coded.astype(f"S{self.length}")[..., np.newaxis].view(np.uint8)


def with_bytes(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """The space with a `TextBytes` for each text."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, with_bytes(part)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(with_bytes, space))
    if isinstance(space, spaces.Text):
        return TextBytes(space.max_length * max(len(letter.encode()) for letter in space.character_set))
    return TextBytes(_BYTES_WITHOUT_LIMIT) if space.dtype is not None and space.dtype.kind == "U" else space


def holds_bytes(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return any(map(holds_bytes, space.values() if isinstance(space, spaces.Dict) else space))
    return isinstance(space, TextBytes)


def encoded(space: spaces.Space[Any], values: Any) -> Any:
    """An item or a batch of `space`, from one that has text where the space has bytes."""
    return _converted(space, values, to_text=False)


def decoded(space: spaces.Space[Any], values: Any) -> Any:
    """An item or a batch of `space` with its texts again. A batch has a list of them."""
    return _converted(space, values, to_text=True)


def _converted(space: spaces.Space[Any], values: Any, to_text: bool) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _converted(part, values[key], to_text) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_converted(part, value, to_text) for part, value in zip(space, values, strict=True))
    if not isinstance(space, TextBytes):
        return values
    if to_text:
        return np.char.decode(np.ascontiguousarray(values).view(f"S{space.length}")[..., 0]).tolist()
    return space.encoded(values)
