from pathlib import Path

import numpy as np
import pytest

from gym_lstd.errors import FileFormatError, InvalidInputError
from gym_lstd.go import GoPlayer, Prior, train_prior
from gym_lstd.go.playouts import features
from gym_lstd.go.playouts.odds import new_playout
from tests.go.positions import draws_and_features, position, shapes

FILES = Path(__file__).with_name("files")


@pytest.fixture
def game():
    return position(
        " ".join(["." * 9] * 2 + ["..XO.....", "..XOX....", "...XO....", "....O...."] + ["." * 9] * 3),
        last="E7",
    )


def actions(game):
    return list(map(game.action, ["F6", "D8", "F5", "A1"]))


@pytest.mark.parametrize(
    ("release", "expected"),
    [("0.1", [1.28578, 0.48023, -0.2397, -0.17937]), ("0.3", [4.47657, 0.36558, 0.13986, -3.29186])],
)
def test_a_released_prior_gives_moves_the_values_that_it_did(game, release, expected):
    path = FILES / f"prior-{release}.npz"
    values = Prior.load(path).for_moves()[shapes(game, actions(game))].sum(axis=1)
    assert values == pytest.approx(expected, abs=1e-4)
    assert GoPlayer(50, prior=path, seed=0).choose(game) is not None


def test_released_playouts_give_moves_the_odds_that_they_did(game):
    gains = features.as_gains(Prior.load(FILES / "prior-0.3.npz").for_playouts())
    playout, points = new_playout(gains, np.random.default_rng(0)), game.points[actions(game)]
    _, found = draws_and_features(game.boards, points[:0], points, playout, 0)
    log_odds = np.log(np.where(found < 0, 1, gains[found])).sum(axis=1)
    assert log_odds == pytest.approx([11.33743, -0.28207, 0.44124, -7.15268], abs=1e-4)


def test_a_prior_without_playouts_borrows_those_that_ship():
    assert np.array_equal(Prior.load(FILES / "prior-0.1.npz").for_playouts(), Prior.load().for_playouts())


def test_bad_files_are_refused(tmp_path):
    (tmp_path / "text").write_text("weights")
    np.savez(tmp_path / "other.npz", weights=np.ones(3))
    one, far = np.ones(1, dtype=int), np.array([10**8])
    Prior(far, one).save(tmp_path / "range.npz")
    Prior(one, one, far, one).save(tmp_path / "playouts.npz")
    for name in ("text", "other.npz", "range.npz", "playouts.npz"):
        with pytest.raises(FileFormatError, match="not a Go prior"):
            GoPlayer(prior=tmp_path / name)
    with pytest.raises(InvalidInputError, match="Cannot read"):
        GoPlayer(prior=tmp_path / "missing.npz")
    with pytest.raises(InvalidInputError, match="Cannot write"):
        train_prior(tmp_path / "missing" / "prior.npz")
