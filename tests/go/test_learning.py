import numpy as np
import pytest
from scipy.special import softmax

from gym_lstd.go import Analysis, Game, GoPlayer, Prior, train_prior
from gym_lstd.go.move_values import fit_moves
from gym_lstd.go.playouts import features
from gym_lstd.go.playouts.balancing import Lessons, fit_playouts
from gym_lstd.go.playouts.mogo import uniform_weights
from gym_lstd.go.playouts.odds import new_playout
from gym_lstd.go.playouts.policy import play_out
from gym_lstd.go.point_values import point_values
from gym_lstd.go.self_play import Record, self_play
from gym_lstd_envs.go.board import N_POINTS, area_margin
from tests.go.positions import position, shapes


@pytest.fixture(scope="module")
def held_out():
    """A game of the player that ships."""
    return self_play(Prior.load(), 150, np.random.default_rng(1))


def surprise(prior, record):
    """How many nats less than a blind guess the prior needs to name a game's moves."""
    weights, savings = prior.for_moves(), []
    for game, action in zip(record.positions(), record.actions, strict=True):
        legal = np.flatnonzero(game.legal_actions()[:-1])
        if action in legal:
            savings.append(
                np.log(len(legal) * softmax(weights[shapes(game, legal)].sum(axis=1))[legal == action])
            )
    return np.mean(savings)


def mean_owners(game, weights, n):
    playout, owners = (
        new_playout(features.as_gains(weights), np.random.default_rng(0)),
        np.empty(N_POINTS, np.int8),
    )
    total = np.zeros(game.size**2)
    for _ in range(n):
        boards = game.boards.copy()
        play_out(boards[0], playout)
        area_margin(boards[0], owners)
        total += owners[game.points[:-1]]
    return total / n


def test_a_few_games_teach_something_and_the_file_holds_it(tmp_path, held_out):
    trained = train_prior(tmp_path / "weights", games=5, simulations=100)
    loaded = Prior.load(tmp_path / "weights")
    assert np.array_equal(loaded.for_moves(), trained.for_moves())
    assert np.allclose(loaded.for_playouts(), trained.for_playouts())
    assert 0.05 < surprise(trained, held_out) < surprise(Prior.load(), held_out)


def test_training_repeats_with_its_seed():
    first, again = (train_prior(games=1, simulations=10, seed=4) for _ in range(2))
    assert np.array_equal(first.for_moves(), again.for_moves())
    assert np.array_equal(first.for_playouts(), again.for_playouts())


def test_the_fit_of_moves_recovers_planted_odds():
    """Searches that give the first line a ninth of the odds of the rest, once their visits are sharpened."""
    game = Game()
    is_inside = np.pad(np.ones((7, 7), dtype=bool), 1).ravel()
    analysis = Analysis(np.arange(81), np.where(is_inside, 9 ** (1 / 1.3), 1.0), None, 0.5, None)
    prior = Prior(*fit_moves([Record([0], [analysis])] * 400, np.random.default_rng(0)))
    values = prior.for_moves()[shapes(game, np.arange(81))].sum(axis=1)
    assert values[is_inside].mean() - values[~is_inside].mean() == pytest.approx(np.log(9), abs=0.1)


def test_point_values_undo_a_bias_in_the_searches(held_out):
    """Owners follow a martingale, which the searches report at too small a size."""
    rng, records, truths = np.random.default_rng(0), [], []
    for _ in range(60):
        ends = rng.choice([-1.0, 1.0], (9, 9))
        truth = np.tanh(np.cumsum(rng.normal(0.1 * ends, 0.1**0.5, (40, 9, 9)), axis=0))
        reports = [*np.tanh(np.arctanh(truth[:-1]) / 3), ends]
        records.append(
            Record(held_out.actions[:40], [Analysis(None, None, None, 0.5, own) for own in reports])
        )
        truths.append(truth.reshape(40, -1))
    early, values = np.array(truths)[:, 5:15].ravel(), np.array(point_values(records, rng))[:, 5:15].ravel()
    assert early @ values / (early @ early) == pytest.approx(1, abs=0.1)  # with no fit it is 0.6


@pytest.mark.parametrize("owner", [1, -1])
def test_balancing_moves_the_playouts_towards_the_target(owner):
    """Black kills the corner by playing at B7 before White does. Imitation is told nothing of that."""
    game = position("...OX.X OOOOXXX XXXXX.X XXXXXXX ....... ....... .......")
    corner = np.zeros((7, 7), dtype=bool)
    corner[:2, :4] = True
    targets = np.where(corner.ravel(), owner, mean_owners(game, uniform_weights(), 200))
    lessons = Lessons(game.boards, game.points[game.legal_actions()][None, :-1], targets[None])
    weights = fit_playouts(lessons, 40, np.random.default_rng(0))
    assert owner * mean_owners(game, weights, 200)[corner.ravel()].mean() > 0.8


def test_a_prior_steers_the_search():
    game = Game()
    prior = Prior(shapes(game, [0])[0, :1], np.ones(1))
    assert GoPlayer(1, prior=prior, seed=0).choose(game) in (0, 8, 72, 80)
