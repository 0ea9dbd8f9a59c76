import copy
import time

import gymnasium as gym
import numpy as np
import pytest

from gym_lstd.errors import InvalidInputError
from gym_lstd.go import BLACK, WHITE, Game, GoPlayer, dead_stones
from tests.go.positions import position


@pytest.mark.parametrize(
    "options", [{}, {"prior": False}, {"prior": False, "rave": False, "playouts": "uniform"}]
)
def test_it_finds_the_move_that_kills(options):
    game = position("...OX.. OOOOX.. XXXXX.. ....... .XXXXXX XOOOOOO OO.O.O.", komi=12.5)
    assert game.vertex(GoPlayer(1500, seed=0, **options).choose(game)) == "B7"


def test_a_search_spends_its_budget_and_repeats_with_its_seed():
    game = Game()
    first, again, other = (GoPlayer(300, seed=seed).analyse(game) for seed in (1, 1, 2))
    assert first.visits.sum() == 300
    assert np.array_equal(first.win_rates, again.win_rates)
    assert not np.array_equal(first.win_rates, other.win_rates)
    assert GoPlayer(300, seed=1).choose(game) == first.actions[0]
    assert not game.stones.any()


def test_it_passes_when_that_wins_and_resigns_when_nothing_does():
    walls = "..XO. ..XO. .XXOO X.XO. .XXO."
    player = GoPlayer(300, seed=0)
    assert player.choose(position(walls, last="pass")) == 25
    assert player.choose(position(".XXO. XXXO. .XXOO .XXO. .XXO.")) == 25
    assert player.choose(position(walls, WHITE)) is None
    assert player.choose(Game(5, komi=100)) is not None


@pytest.mark.parametrize(
    ("diagram", "to_play", "needed"),
    [
        (
            "....XOO.. ....XXO.. ..X..XO.. ....XXO.. ...XOOO.. ....XXXO. ...XOXO.. .XXXOOO.. .XOOO....",
            BLACK,
            "D4",
        ),
        (
            "...XXXXO. ...XXOXXO ..XXOOOOO ..X.XO... ...XXO... ..XXOO... ...XXOO.. ..XXOO... ..XOO....",
            WHITE,
            "J9",
        ),
    ],
)
def test_it_does_not_pass_on_a_closed_board_while_the_opponent_has_a_threat(diagram, to_play, needed):
    game, player = position(diagram, to_play, komi=7.5), GoPlayer(1000, seed=0)
    assert game.score() * (1 if to_play == BLACK else -1) > 0
    assert game.vertex(player.choose(game)) == needed
    assert player.n_run <= 1000


def test_it_plays_on_while_dead_stones_would_cost_it_the_count():
    game = position(".XXO. XXXOO ..XO. .OXOO ..XO.", last="pass")
    assert np.flatnonzero(dead_stones(game)).tolist() == [game.action("B2")]
    assert game.score() < 0 < game.score(dead_stones(game))
    player = GoPlayer(300, seed=0)
    while not game.over:
        game.play(player.choose(game) if game.to_play == BLACK else game.pass_action)
    assert game.score() > 0


def test_it_never_repeats_a_position():
    for seed in range(10):
        env = gym.make("Go-v0", size=2, komi=0, opponent=GoPlayer(20))
        player, (observation, _), ended = GoPlayer(5, seed=seed), env.reset(seed=seed), False
        while not ended:
            observation, _, ended, _, info = env.step(player(observation))
        assert "illegal_move" not in info


def test_it_beats_random_play_with_either_colour():
    for colour in ("black", "white"):
        env = gym.make("Go-v0", size=7, colour=colour)
        player, (observation, _), ended = GoPlayer(100, seed=0), env.reset(seed=0), False
        while not ended:
            observation, reward, ended, _, _ = env.step(player(observation))
        assert reward == 1


def test_win_rates_and_owners_are_those_of_the_simulations():
    game = position(".XXO. XXXOO .XXO. XXXOO .XXO.", komi=4.5)
    analysis = GoPlayer(300, seed=0).analyse(game)
    assert analysis.win_rates[0] > 0.97  # a win by half a point is a whole win
    assert np.array_equal(analysis.ownership.round(), np.tile([1, 1, 1, -1, -1], (5, 1)))


def test_a_kept_tree_is_counted_and_dropped_when_the_komi_changes():
    game, keeping, fresh = Game(7), GoPlayer(400, seed=0), GoPlayer(400, keep_tree=False, seed=0)
    for _ in range(6):
        fresh.choose(game)
        before = keeping.n_run
        game.play(keeping.choose(game))
        assert 0 < keeping.n_run - before <= 400
    assert fresh.n_kept == 0
    kept = keeping.n_kept
    assert kept > 200
    game.komi = 0.5
    keeping.choose(game)
    assert keeping.n_kept == kept


def test_a_kept_tree_does_not_bring_back_a_move_that_superko_now_forbids():
    game, player = (
        position("...OX.. OOOOX.. XXXXX.. ....... .XXXXXX XOOOOOO OO.O.O.", komi=12.5),
        GoPlayer(500),
    )
    best = player.choose(game)
    after = game.with_turn(BLACK)
    after.play(best)
    game._keys = after._keys
    assert player.choose(game) != best


def test_a_copy_moves_alike_and_leaves_the_player_alone():
    game, player = Game(), GoPlayer(100, seed=3)
    for _ in range(6):
        expected = copy.copy(player).choose(game)
        assert player.choose(game) == expected
        game.play(expected)


def test_seconds_end_a_search(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(time, "perf_counter", lambda: 0.01 * next(ticks))
    player = GoPlayer(10**8, seed=0)
    assert player.choose(Game(), seconds=0.1) is not None
    assert 1 < player.n_run < 10**4
    with pytest.raises(InvalidInputError, match="seconds"):
        player.choose(Game(), seconds=-1)


def test_a_long_search_outgrows_its_first_reservation():
    assert GoPlayer(9000, seed=0).analyse(Game(5)).visits.sum() == 9000


@pytest.mark.parametrize("size", [2, 3, 13, 19])
def test_it_makes_legal_moves_on_any_board(size):
    game, player = Game(size, 0.5), GoPlayer(20, seed=0)
    while len(game.moves) < 40 and not game.over and (action := player.choose(game)) is not None:
        game.play(action)
    assert len(game.moves) >= 2


@pytest.mark.parametrize("options", [{"simulations": 0}, {"playouts": "heavy"}, {"prior": 0.5}, {"seed": -1}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(InvalidInputError):
        GoPlayer(**options)
