"""Reading ladders: whether a chain with one or two liberties is caught by atari after atari."""

from gym_lstd_envs.go.board import (
    PASS,
    SIDES,
    Board,
    copy_board,
    in_atari,
    is_legal,
    last_liberty,
    liberties_after,
    list_liberties,
    n_liberties,
    other,
    play,
    self_atari,
)
from gym_lstd_envs.go.compiling import as_int, called


@called
def touches_atari(board: Board, stone: int) -> bool:
    """Whether a chain touches an opposing one that is in atari."""
    opponent = other(board.colour[stone])
    for _ in range(board.n_stones[board.head[stone]]):
        for step in SIDES:
            if board.colour[stone + step] == opponent and in_atari(board, stone + step):
                return True
        stone = as_int(board.next_stone[stone])
    return False


@called
def _runs_in_vain(board: Board, prey: int) -> bool:
    """Whether a chain in atari, whose turn it is, cannot get away. The ladder is played out on `board`."""
    colour = board.to_play
    for _ in range(4 * board.size):
        liberty = last_liberty(board, prey)
        if touches_atari(board, prey):
            return False
        if not is_legal(board, liberty):
            return True
        play(board, liberty)
        count = n_liberties(board, prey)
        if count != 2:
            return count < 2
        liberties = list_liberties(board, prey)
        block, gap = liberties & 0xFFFF, liberties >> 16
        ahead, aside = liberties_after(board, block, colour), liberties_after(board, gap, colour)
        if aside > ahead or (aside == ahead and self_atari(board, block)[0]):
            block = gap
        if not is_legal(board, block):
            return False
        play(board, block)
        if not in_atari(board, prey):
            return False
    return False


@called
def is_caught(board: Board, prey: int, atari: int, trial: Board) -> bool:
    """Whether a chain is lost once the opponent plays `atari`, which is PASS if it is in atari already."""
    copy_board(trial, board)
    trial.to_play, trial.ko = other(board.colour[prey]), PASS
    if atari != PASS and not is_legal(trial, atari):
        return False
    play(trial, atari)
    return in_atari(trial, prey) and _runs_in_vain(trial, prey)


@called
def can_be_caught(board: Board, prey: int, trial: Board) -> bool:
    """Whether a chain in atari cannot run, or one with two liberties is lost if the opponent moves first."""
    colour, count = as_int(board.colour[prey]), n_liberties(board, prey)
    if count == 1:
        return is_caught(board, prey, as_int(PASS), trial)
    if count > 2:
        return False
    liberties = list_liberties(board, prey)
    for _ in range(2):
        atari, gap = liberties & 0xFFFF, liberties >> 16
        # Running to four liberties gets away, since the atari takes at most one of them.
        if liberties_after(board, gap, colour) < 4 and is_caught(board, prey, atari, trial):
            return True
        liberties = atari << 16 | gap
    return False
