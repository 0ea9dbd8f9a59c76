import numpy as np
import pytest
from scipy.stats import chisquare

from gym_lstd.go import BLACK, WHITE, Game, Prior
from gym_lstd.go.playouts import features
from gym_lstd.go.playouts.mogo import mogo_weights, uniform_weights, urgent_rings
from gym_lstd.go.playouts.odds import new_playout
from gym_lstd.go.playouts.policy import play_out
from gym_lstd.go.rings import IS_EYE
from tests.go.positions import draws_and_features, position, random_game

WEIGHTS = {"uniform": uniform_weights, "mogo": mogo_weights, "learned": lambda: Prior.load().for_playouts()}


def playouts(game, kind, n):
    playout = new_playout(features.as_gains(WEIGHTS[kind]()), np.random.default_rng(0))
    actions = {point: action for action, point in enumerate(game.points)}
    for _ in range(n):
        boards = game.boards.copy()
        play_out(boards[0], playout)
        moves = zip(playout["movers"].tolist(), playout["moves"][: playout["n_moves"]], strict=False)
        yield [(mover + BLACK, actions[point]) for mover, point in moves], boards[0]


def first_moves(game, kind, n=100):
    """The moves with which at least one playout in twenty begins."""
    firsts = [game.vertex(moves[0][1]) for moves, _ in playouts(game, kind, n)]
    return {vertex for vertex in firsts if firsts.count(vertex) >= n / 20}


@pytest.mark.parametrize(
    ("diagram", "vertex", "table", "for_black", "for_white"),
    [
        ("XOX ... ...", "B2", urgent_rings(), True, True),
        ("..O ..O ..X", "B2", urgent_rings(), True, False),
        ("..... .XO.. .O... ..... .....", "C3", urgent_rings(), True, True),
        ("..... .XO.. .O.O. ..... .....", "C3", urgent_rings(), False, False),
        ("X.. ... ...", "B2", urgent_rings(), False, False),
        (".X. X.X .X.", "B2", IS_EYE, True, False),
        ("..... .OX.. .X.X. ..XO. .....", "C3", IS_EYE, False, False),
        (".X. XO. ...", "A3", IS_EYE, False, False),
    ],
)
def test_the_tables_know_shapes_and_eyes(diagram, vertex, table, for_black, for_white):
    for text, expected in [(diagram, for_black), (diagram.translate(str.maketrans("XO", "OX")), for_white)]:
        game = position(text)
        assert table[game.boards["ring"][0, game.points[game.action(vertex)]]] == expected


@pytest.mark.parametrize("kind", WEIGHTS)
def test_playouts_are_legal_and_leave_little_open(kind):
    n_checked = 0
    for moves, board in playouts(Game(5), kind, 20):
        game = Game(5)
        for colour, action in moves:
            game = game.with_turn(colour)
            game._keys = game._keys[:0]  # playouts know simple ko only
            game.play(action)
        assert np.array_equal(game.boards["colour"][0], board["colour"])
        n_checked += board["passes"] == 2 and board["n_empty"] <= 8
    assert n_checked >= 17


def test_uniform_playouts_try_every_move_but_an_eye():
    assert first_moves(position(".X. XX. ..."), "uniform") == {"C3", "C2", "A1", "B1", "C1"}


@pytest.mark.parametrize(
    ("middle", "last", "expected"),
    [
        ("...O... ..OX... .......", "E4", {"D3"}),
        ("....... ....... ...X.X.", "E3", {"D4", "E4", "F4", "D2", "E2", "F2"}),
        ("....... ....... .......", "E3", {"A6"}),
    ],
)
def test_mogo_playouts_save_then_answer_shapes_then_capture(middle, last, expected):
    assert first_moves(position(f"OX..... ....... {middle} ....... .......", last=last), "mogo") == expected


@pytest.mark.parametrize("kind", ["mogo", "learned"])
def test_a_seki_is_left_alone(kind):
    game = position("XXX.OOO XXX.OOO OOXXOXX .OOOXX. OO.OXXX OOOOX.X OOOOXXX")
    for _, board in playouts(game, kind, 20):
        assert np.array_equal(board["colour"], game.boards["colour"][0])


@pytest.mark.parametrize("kind", ["mogo", "learned"])
def test_a_group_with_one_large_eye_is_killed_by_sacrifices(kind):
    game = position("XX.OX.X X.OOXXX OOOXX.X XXXXXXX XXXXXXX XXXXXXX XXXXXXX")
    assert sum((board["colour"] != WHITE).all() for _, board in playouts(game, kind, 100)) > 60


@pytest.mark.parametrize(("size", "n_moves"), [(5, 18), (9, 30), (9, 85), (19, 330)])
def test_draws_follow_the_softmax_of_the_features(size, n_moves):
    rng = np.random.default_rng(n_moves)
    game, gains = random_game(size, n_moves, rng), features.as_gains(rng.normal(0, 0.7, features.N_FEATURES))
    game._keys = game._keys[:0]
    moves, points = game.points[[action for _, action in game.moves]], game.points[game.legal_actions()]
    counts, found = draws_and_features(Game(size).boards, moves, points, new_playout(gains, rng), 30_000)
    odds = np.where(found == features.RULED_OUT, 0, np.where(found < 0, 1, gains[found])).prod(
        axis=1, dtype=float
    )
    assert counts[points[odds > 0]].sum() == 30_000
    assert chisquare(counts[points[odds > 0]], 30_000 * odds[odds > 0] / odds.sum()).pvalue > 0.001
