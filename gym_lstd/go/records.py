"""Reading game records in the Smart Game Format."""

from pathlib import Path

from sgfmill import sgf

from gym_lstd.errors import FileFormatError, InvalidInputError
from gym_lstd_envs.go import BLACK, WHITE, Game

_COLOURS = {"b": BLACK, "w": WHITE}
_LARGEST_FILE = 20_000_000  # bytes
_MAX_MOVES = 3000


def replay(path: str, komi: float, before_move: int | None = None) -> list[Game]:
    """The positions of a record's main line, since stones were last set up. `komi` is the default."""
    try:
        with Path(path).open("rb") as file:
            text = file.read(_LARGEST_FILE + 1)
        if len(text) > _LARGEST_FILE:
            raise ValueError(f"it is larger than {_LARGEST_FILE:,} bytes")
        # Only names and comments go beyond ASCII, and they are not read.
        return _positions(sgf.Sgf_game.from_bytes(text, override_encoding="latin-1"), komi, before_move)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        cause = str(error) or "a property has a value that SGF does not allow"
        raise FileFormatError(f"Cannot replay {path} as an SGF record of Go: {cause}") from error


def _positions(record: sgf.Sgf_game, komi: float, before_move: int | None) -> list[Game]:
    root, size = record.get_root(), record.get_size()
    if root.has_property("GM") and root.get("GM") != 1:
        raise ValueError("it is of another game")
    has_komi = root.has_property("KM") and root.get_raw("KM").strip()
    games, n_moves = [Game(size, record.get_komi() if has_komi else komi)], 0
    for node in record.main_sequence_iter():
        if node.has_setup_stones():
            stones = games[-1].stones
            for colour, points in zip((BLACK, WHITE, 0), node.get_setup_stones(), strict=True):
                for row, column in points:
                    stones[size - 1 - row, column] = colour
            games = [games[-1].with_stones(stones)]
        mover, point = node.get_move()
        if mover is None:
            continue
        n_moves += 1
        if before_move is not None and n_moves >= before_move:
            break
        if n_moves > _MAX_MOVES:
            raise ValueError(f"it has more than {_MAX_MOVES:,} moves")
        game = games[-1].with_turn(_COLOURS[mover])
        game.play(game.pass_action if point is None else (size - 1 - point[0]) * size + point[1])
        games.append(game)
    return games
