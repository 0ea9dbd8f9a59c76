import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gym_lstd.errors import InvalidInputError
from gym_lstd.go import Game
from tests.go.positions import position, random_game, talk

RECORD = "(;GM[1]FF[4]SZ[5]KM[0.5]PB[José]AB[ba][ab]AW[ee];W[cb]C[a \\] (b)];B[](;W[cc];B[tt];W[da])(;W[dd]))"


def board(diagram):
    return f"= \n{position(diagram)}"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "round 2.sgf"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_the_main_line_is_replayed_on_the_set_up_stones(path, encoding):
    path.write_text(RECORD.replace(";", "\r\n;"), encoding)
    assert talk(f"loadsgf {path}", "showboard") == ["= ", board(".X.O. X.O.. ..O.. ..... ....O")]


def test_a_move_number_stops_before_that_move_and_undo_goes_back_to_the_set_up(path):
    path.write_text(RECORD, "utf-8")
    replies = talk(f"loadsgf {path} 3", "showboard", "undo", "undo", "showboard", "undo")
    assert replies[1] == board(".X... X.O.. ..... ..... ....O")
    assert replies[4:] == [board(".X... X.... ..... ..... ....O"), "? cannot undo"]


@pytest.mark.parametrize(
    ("komi", "score"), [("KM[2.5]", "W+2.5"), ("KM[-3]", "B+3"), ("KM[]", "W+4"), ("", "W+4")]
)
def test_the_komi_is_the_records_if_it_has_one(path, komi, score):
    path.write_text(f"(;SZ[3]{komi})")
    assert talk("komi 4", f"loadsgf {path}", "final_score")[2] == f"= {score}"


def test_stones_may_be_set_up_later_and_in_blocks(path):
    path.write_text("(;SZ[3];B[aa];W[cc];AE[aa]AW[ba:ca];B[ac])")
    assert talk(f"loadsgf {path}", "showboard")[1] == board(".OO ... X.O")


def test_a_ko_in_the_record_may_not_be_taken_back(path):
    path.write_text("(;SZ[4]AB[ba][ab][bc]AW[ca][bb][db][cc];B[cb])")
    assert talk(f"loadsgf {path}", "play w B3")[1] == "? illegal move"


@settings(max_examples=10, deadline=None)
@given(st.integers(2, 19), st.integers(0, 1000))
def test_a_written_game_is_read_back(tmp_path_factory, size, seed):
    game, path = (
        random_game(size, 60, np.random.default_rng(seed)),
        tmp_path_factory.mktemp("sgf") / "game.sgf",
    )
    places = [chr(97 + action % size) + chr(97 + action // size) for action in range(size**2)] + [""]
    path.write_text(
        f"(;SZ[{size}]" + "".join(f";{'.BW'[colour]}[{places[a]}]" for colour, a in game.moves) + ")"
    )
    assert talk(f"loadsgf {path}", "showboard")[1] == f"= \n{game}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a letter", "no SGF data"),
        ("(;SZ[9];B[aa]", "unexpected end"),
        ("(;SZ[25])", "size is 25"),
        ("(;GM[2]SZ[8])", "another game"),
        ("(;SZ[5];B[aa];W[aa])", "A5 is illegal"),
        ("(;SZ[5];B[hh])", "does not allow"),
        ("(;SZ[5]AB[aa]AW[ab][ba])", "no liberty"),
        pytest.param("(;SZ[5]" + ";B[]" * 3001 + ")", "3,000 moves", id="long"),
    ],
)
def test_a_bad_record_changes_nothing_and_its_cause_is_told(path, capsys, text, cause):
    path.write_text(text)
    replies = talk("play b E5", "showboard", f"loadsgf {path}", "showboard", "undo")
    assert replies[2:] == ["? cannot load file", replies[1], "= "]
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "stones", [[[0, 1]], [[0, 3], [0, 0]], [[1, 2], [2, 0]], [[1, 1], [1, 1]], [[0, 2], [2, 1]]]
)
def test_an_impossible_position_cannot_be_set_up(stones):
    with pytest.raises(InvalidInputError, match="stones"):
        Game(2).with_stones(stones)
