import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from scipy import ndimage

from gym_lstd.go import BLACK, WHITE, Game
from gym_lstd.go.ladders import can_be_caught
from gym_lstd_envs.go.board import liberties_after, n_liberties
from tests.go.positions import position, random_game, shapes


@njit
def liberties(boards, points):
    board = boards[0]
    return [
        (n_liberties(board, point), n_liberties(board, point))
        if board.colour[point]
        else (liberties_after(board, point, BLACK), liberties_after(board, point, WHITE))
        for point in points
    ]


@settings(max_examples=15, deadline=None)
@given(st.sampled_from([3, 9, 13, 19]), st.integers(0, 1000))
def test_liberties_agree_with_a_flood_fill(size, seed):
    rng = np.random.default_rng(seed)
    game = random_game(size, rng.integers(size**2 * 3 // 2), rng)
    for action, counts in enumerate(liberties(game.boards, game.points[:-1])):
        for colour, count in zip((BLACK, WHITE), counts, strict=True):
            stones = game.stones
            stones.flat[action] = stones.flat[action] or colour
            labels = ndimage.label(stones == stones.flat[action])[0]
            assert count == (ndimage.binary_dilation(labels == labels.flat[action]) & (stones == 0)).sum()


@njit
def is_catchable(boards, point):
    trial = np.empty_like(boards)
    return can_be_caught(boards[0], point, trial[0]) & (len(trial) == 1)


@pytest.mark.parametrize(("last_rows", "caught"), [(".......", True), (".....X.", True), (".....O.", False)])
def test_a_ladder_works_unless_a_stone_breaks_it(last_rows, caught):
    game = position(f"....... ..XX... .XO.... ....... ....... {last_rows} .......")
    assert is_catchable(game.boards, game.points[game.action("C5")]) == caught


def test_shapes_are_the_same_under_symmetry_and_swapped_colours():
    moves, found = random_game(7, 30, np.random.default_rng(0)).moves, []
    for turns, mirror, swap in [(0, 1, 0), (1, 1, 0), (2, -1, 0), (3, -1, 1)]:
        image = np.rot90(np.arange(49).reshape(7, 7)[::mirror], turns).ravel()
        game = Game(7).with_turn(BLACK + swap)
        for _, action in moves:
            game.play(image[action])
        found.append(np.sort(shapes(game, image[game.legal_actions()[image]])).tolist())
    assert found[0] == found[1] == found[2] == found[3]
    assert len(set(map(tuple, found[0]))) == len(found[0]) > 10
