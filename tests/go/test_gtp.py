import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gym_lstd.go import Game, GoPlayer, serve_gtp
from tests.go.positions import talk


def test_standard_input_with_numbers_comments_and_control_characters(monkeypatch, capsys):
    text = b"7 protocol_version\r\n\n# caf\xe9\n\tknown_command\tplay # yes\n8 nonsense\nquit\nname\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    serve_gtp()
    assert capsys.readouterr().out == "=7 2\n\n= true\n\n?8 unknown command\n\n= \n\n"


def test_it_lists_the_required_commands():
    required = (
        "protocol_version name version known_command list_commands quit boardsize clear_board komi play"
    )
    assert {*required.split(), "genmove"} <= set(talk("list_commands")[0].split())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("play w B5", "illegal move"),
        ("play w A5", "illegal move"),
        ("play w F1", "illegal move"),
        ("play w I1", "syntax error"),
        ("play red C3", "syntax error"),
        ("play w", "syntax error"),
        ("genmove", "syntax error"),
        ("boardsize 20", "unacceptable size"),
        ("boardsize nine", "syntax error"),
        ("komi nan", "syntax error"),
        ("clear_board now", "syntax error"),
        ("set_free_handicap C3 D4", "board not empty"),
        ("final_status_list all", "syntax error"),
        ("place_free_handicap 3", "board not empty"),
        ("place_free_handicap 25", "invalid number of stones"),
        ("reg_genmove red", "syntax error"),
        ("time_settings 5 five 1", "syntax error"),
        ("time_left red 5 0", "syntax error"),
        ("loadsgf missing.sgf", "cannot load file"),
        ("loadsgf", "syntax error"),
        ("quit now", "syntax error"),
    ],
)
def test_a_failed_command_changes_nothing(command, message):
    before = ["boardsize 5", "play b B5", "play BLACK a4"]
    after = ["genmove w", "showboard", "final_score", "undo", "undo", "showboard"]
    replies = talk(*before, command, *after)
    assert replies.pop(3) == f"? {message}"
    assert replies == talk(*before, *after)


WORDS = (
    "play genmove undo komi boardsize fixed_handicap set_free_handicap final_score b w pass A1 B2 2 3 -1 é"
)


@given(st.lists(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=3).map(" ".join), max_size=12))
def test_every_command_gets_one_reply(commands):
    replies = talk("boardsize 3", *commands)
    assert len(replies) == len(commands) + 1
    assert all(reply[0] in "=?" for reply in replies)


def test_generated_moves_are_played_and_can_be_undone():
    replies = talk("genmove b", "genmove w", "showboard", "undo", "undo", "undo", "showboard")
    game = Game()
    for reply in replies[:2]:
        game.play(game.action(reply[2:]))
    assert replies[2:] == [f"= \n{game}", "= ", "= ", "? cannot undo", f"= \n{Game()}"]


def test_handicap_stones_go_on_the_star_points():
    replies = talk("boardsize 19", "fixed_handicap 10", "fixed_handicap 7", "fixed_handicap 2", "genmove w")
    assert replies[1:4] == ["? invalid number of stones", "= D4 Q16 D16 Q4 D10 Q10 K10", "? board not empty"]
    assert replies[4] not in ("= resign", "= pass")
    assert talk("set_free_handicap A1 A1", "showboard") == ["? bad vertex list", f"= \n{Game()}"]


def test_a_finished_game_is_scored_without_its_dead_stones():
    black = [f"play b {vertex}" for vertex in ["B5", "A4", "B4", "C1", "C2", "C3", "C4", "C5"]]
    white = [f"play w {vertex}" for vertex in ["B2", "E2", "E4", "D1", "D2", "D3", "D4", "D5"]]
    replies = talk(
        "boardsize 5", "komi 0.5", *black, *white, "final_status_list dead", "final_score", "genmove w"
    )
    assert replies[-3:] == ["= B2", "= B+4.5", "= resign"]


def test_each_chain_has_a_line_of_its_own():
    black = [f"play b {vertex}" for vertex in ["B5", "A4", "B4", "C1", "C2", "C3", "C4", "C5"]]
    white = [f"play w {vertex}" for vertex in ["A2", "B2", "E2", "D1", "D2", "D3", "E4", "D4"]]
    lists = [f"final_status_list {status}" for status in ("dead", "alive", "seki")]
    assert talk("boardsize 5", *black, *white, *lists)[-3:] == [
        "= A2 B2",
        "= B5 C5 A4 B4 C4 C3 C2 C1\nD4 E4 D3 D2 E2 D1",
        "= ",
    ]


@pytest.mark.parametrize("size", [2, 3, 5, 8, 9, 19])
def test_free_handicaps_take_any_count_that_leaves_a_liberty(size):
    for count in {2, 3, size + 1, size**2 // 2, size**2 - 1}:
        _, placed, board = talk(f"boardsize {size}", f"place_free_handicap {count}", "showboard")
        assert len(set(placed.split()[1:])) == board.count("X") == count
    for count in (0, 1, size**2):
        assert talk(f"boardsize {size}", f"place_free_handicap {count}")[1] == "? invalid number of stones"


def test_free_handicaps_start_on_the_star_points_and_avoid_the_edge():
    stars, placed = talk("fixed_handicap 9")[0].split(), talk("place_free_handicap 10")[0].split()
    assert placed[:10] == stars
    for size, count, edges in [(9, 10, "AJ19"), (5, 2, "AE15")]:
        assert not set(edges) & set(talk(f"boardsize {size}", f"place_free_handicap {count}")[1])


@pytest.mark.parametrize(("size", "count"), [(5, 2), (9, 13), (19, 40)])
def test_free_handicap_stones_do_not_touch(size, count):
    replies = talk(f"boardsize {size}", f"place_free_handicap {count}", "final_status_list alive")
    assert len(replies[2].splitlines()) == count


def test_reg_genmove_tells_what_genmove_would_play_and_changes_nothing():
    moves = ["genmove b", "genmove w", "genmove b", "showboard"]
    replies = talk(moves[0], "reg_genmove b", "reg_genmove w", *moves[1:])
    assert replies[2] == replies[3]
    assert [replies[0], *replies[3:]] == talk(*moves)


@pytest.fixture
def allowed(monkeypatch):
    """The seconds that each move was allowed. Time passes only while the player thinks, for all of them."""
    now, seconds = [0.0], []

    def choose(self, game, limit):
        if game.size > 2:
            seconds.append(limit)
            now[0] += limit or 0
        return game.pass_action

    monkeypatch.setattr(GoPlayer, "choose", choose)
    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    return seconds


def test_sudden_death_is_never_overdrawn(allowed):
    talk("time_settings 60 0 0", *["genmove b"] * 100)
    assert 30 < sum(allowed) < 60


@pytest.mark.parametrize(("period", "stones"), [(1, 1), (30, 5), (300, 25)])
def test_every_period_is_used_and_kept_to(allowed, period, stones):
    talk(f"time_settings 0 {period} {stones}", *["genmove w"] * 3 * stones)
    for start in range(0, 3 * stones, stones):
        assert 0.8 * period < sum(allowed[start : start + stones]) < period


def test_the_referee_corrects_one_clock_and_a_new_game_winds_it(allowed):
    talk("time_settings 600 30 5", "time_left b 4 2", "genmove b", "genmove w", "clear_board", "genmove b")
    assert 1 < allowed[0] < 2
    assert allowed[1] == allowed[2] > 10


@pytest.mark.parametrize("settings", ["0 1 0", "300 10 0", "0 0 0"])
def test_the_limit_can_be_lifted(allowed, settings):
    talk("time_settings 5 0 0", f"time_settings {settings}", "time_left b 0 0", "genmove b")
    assert allowed == [None]


def test_it_still_moves_when_its_time_is_gone():
    assert talk("time_settings 10 0 0", "time_left b -0.5 0", "genmove b")[2][2:] in map(
        Game().vertex, range(81)
    )
