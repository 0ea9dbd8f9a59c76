import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import norm, rankdata
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gym_lstd
from gym_lstd.errors import InvalidInputError
from gym_lstd.search import FUSE
from gym_lstd.search.subset_reward import nearest_rows, subset_reward
from gym_lstd.search.subset_sample import labelled_sample
from gym_lstd.search.subset_search import SubsetSearch
from gym_lstd.search.td_targets import td_targets


def xor_data(n=300, p=20, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, p))
    return X, X[:, 0] * X[:, 1] > 0


def top(selector, count):
    return set(np.argsort(-selector.scores_)[:count].tolist())


def mean_reward(X, y, subset):
    rng = np.random.default_rng(0)
    sample = labelled_sample(X, y, 5, 50, rng)
    return np.mean([subset_reward(sample, np.array(subset), rng) for _ in range(100)])


@given(st.integers(2, 150), st.integers(1, 9), st.integers(1, 7), st.booleans())
def test_neighbours_are_the_nearest_other_rows(n, p, k, tied):
    rng = np.random.default_rng(n)
    X = rng.integers(3, size=(n, p)) if tied else rng.normal(size=(n, p))
    sample = labelled_sample(X, np.arange(n) % 2, k, 50, rng)
    distances = cdist(sample.columns.T, sample.columns.T)
    distances[sample.groups[:, None] == sample.groups] = np.inf
    found = nearest_rows(sample, np.arange(p), np.arange(n), rng)
    reached = np.where(found >= 0, np.take_along_axis(distances, found, axis=1), np.inf)
    assert reached == pytest.approx(np.sort(distances)[:, :k], rel=1e-4)
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in found)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_reward_is_the_auc_of_leave_one_out_votes(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=60)
    X = rng.normal(size=(60, 3)) + y[:, None]
    votes = KNeighborsClassifier(5).fit(norm.ppf((rankdata(X, axis=0) - 0.5) / 60), y).predict_proba(None)
    expected = roc_auc_score(y, votes[:, 1] if n_classes == 2 else votes, multi_class="ovr")
    assert subset_reward(labelled_sample(X, y, 5, 200, rng), np.arange(3), rng) == pytest.approx(expected)


def test_ties_in_rows_sorted_by_label_give_chance():
    X = np.random.default_rng(0).integers(2, size=(400, 2))
    assert mean_reward(X, np.arange(400) < 200, [0]) == pytest.approx(0.5, abs=0.04)


def test_copies_of_a_row_do_not_vouch_for_each_other():
    X, y = xor_data()
    assert mean_reward(np.tile(X, (6, 1)), np.tile(y, 6), [5, 6]) == pytest.approx(0.5, abs=0.08)


def test_rows_that_repeat_by_chance_are_evidence():
    X = np.random.default_rng(0).integers(2, size=(200, 3))
    assert FUSE(500, random_state=0).fit(X, X[:, 0] ^ X[:, 1]).get_support().tolist() == [True, True, False]


@pytest.mark.parametrize("widening", [None, 0.25])
def test_both_heuristics_find_a_parity(widening):
    X = np.random.default_rng(0).integers(2, size=(500, 30))
    selector = FUSE(4000, widening=widening, random_state=0).fit(X, X[:, :3].sum(axis=1) % 2)
    assert top(selector, 3) == set(selector.path_[:3]) == set(selector.get_support(indices=True)) == {0, 1, 2}
    assert selector.rave_[:3].min() > np.median(selector.rave_)


def test_features_that_are_always_tried_together_all_rank_first():
    for seed in range(4, 8):
        X = np.random.default_rng(seed).normal(size=(1000, 30))
        selector = FUSE(10_000, random_state=seed).fit(X, X[:, :3].prod(axis=1) > 0)
        assert top(selector, 3) == set(selector.get_support(indices=True)) == {0, 1, 2}


def test_string_labels_several_classes_and_column_names():
    X, _ = xor_data()
    frame = pd.DataFrame(X * np.logspace(-6, 6, 20)).add_prefix("x")
    y = np.array(["a", "b", "c", "d"])[2 * (X[:, 3] > 0) + (X[:, 7] > 0)]
    assert FUSE(2000, random_state=0).fit(frame, y).get_feature_names_out().tolist() == ["x3", "x7"]


def test_a_rare_class_counts():
    X, _ = xor_data(n=1000)
    y = X[:, 0] * X[:, 1] > 2.2
    assert y.mean() < 0.03
    assert top(FUSE(3000, random_state=0).fit(X, y), 2) == {0, 1}


def test_skew_changes_nothing_and_sentinels_lose_nothing():
    X, y = xor_data(n=600)
    clean = FUSE(1500, random_state=0).fit(X, y)
    assert clean.beats_chance_
    assert FUSE(1500, random_state=0).fit(np.exp(5 * X), y).scores_.tolist() == clean.scores_.tolist()
    X[0, 0], X[:12, 1] = -999, 1e300
    assert FUSE(1500, random_state=0).fit(X, y).get_support(indices=True).tolist() == [0, 1]


@pytest.mark.parametrize(
    "reshape",
    [np.asarray, lambda y: np.exp(4 * y), lambda y: np.round(20 * y).astype(int), lambda y: y.astype(object)],
)
def test_a_quantity_is_a_target(reshape):
    X, _ = xor_data()
    y = reshape(X[:, 2] * X[:, 5] + 0.1 * np.random.default_rng(1).normal(size=300))
    assert FUSE(2000, random_state=0).fit(X, y).get_support(indices=True).tolist() == [2, 5]


@pytest.mark.parametrize(
    "noise", [lambda u: u < 0.5, lambda u: u < 0.05, lambda u: (5 * u).astype(int), lambda u: u]
)
def test_pure_noise_is_said_to_be_no_better_than_chance(noise):
    y = noise(np.random.default_rng(1).random(300))
    with pytest.warns(UserWarning, match="no better than chance"):
        assert not FUSE(1500, random_state=0).fit(xor_data()[0], y).beats_chance_


def test_bad_tables_and_targets_raise_our_error():
    X, y = xor_data()
    holed, frame = np.where(X > 3, np.nan, X), pd.DataFrame(X).assign(city="Oslo").rename(columns=str)
    gappy = np.array(["a", None] * 150, dtype=object)
    for bad, cause in (
        ((holed, y), "NaN"),
        ((frame, y), "Oslo"),
        ((X, holed.sum(axis=1)), "NaN"),
        ((X, gappy), "missing"),
        ((X, y[1:]), "inconsistent"),
    ):
        with pytest.raises(InvalidInputError, match=cause):
            FUSE(10).fit(*bad)
    with pytest.raises(InvalidInputError, match="NaN"):
        FUSE(1000, random_state=0).fit(X, y).transform(holed)


def test_more_features_than_a_node_offers():
    X, _ = xor_data(n=100, p=700)
    assert top(FUSE(6000, random_state=0).fit(X, X[:, 600] + X[:, 650] > 0), 2) == {600, 650}


def test_constant_columns_rank_last():
    X, y = xor_data(p=6)
    X[:, 2] = 0.1
    selector = FUSE(500, random_state=0).fit(X, y)
    assert selector.scores_.argmin() == 2
    assert selector.get_support(indices=True).tolist() == [0, 1]


def test_a_short_search_still_keeps_enough_features():
    X, y = load_digits(return_X_y=True)
    pipeline = make_pipeline(FUSE(1000, random_state=0), KNeighborsClassifier()).fit(X[::2], y[::2])
    assert pipeline.score(X[1::2], y[1::2]) > 0.9


def test_in_a_pipeline():
    pipeline = make_pipeline(FUSE(3000, n_features_to_select=2, random_state=0), KNeighborsClassifier())
    assert pickle.loads(pickle.dumps(pipeline.fit(*xor_data()))).score(*xor_data(seed=1)) > 0.9


@pytest.mark.filterwarnings("ignore:.*no better than chance")
def test_scikit_learn_contract():
    results = check_estimator(FUSE(100), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_the_result_does_not_depend_on_how_the_budget_is_sliced(monkeypatch):
    first = FUSE(600, random_state=3).fit(*xor_data()).scores_
    monkeypatch.setattr("gym_lstd.search.budget._MAX_SLICE", 7)
    assert FUSE(600, random_state=3).fit(*xor_data()).scores_.tolist() == first.tolist()


@pytest.mark.parametrize("budget", [{"n_iterations": 1}, {"seconds": 0.01}])
@pytest.mark.filterwarnings("ignore:.*no better than chance")
def test_any_budget_gives_an_answer(budget):
    selector = FUSE(**budget, random_state=0).fit(*xor_data())
    assert selector.get_support().any()
    assert np.isfinite(selector.scores_).all()


def test_an_interrupted_fit_keeps_its_results(monkeypatch):
    advance = SubsetSearch.advance

    def interrupted(search, n):
        if search.n_iterations > 2000:
            raise KeyboardInterrupt
        advance(search, n)

    monkeypatch.setattr(SubsetSearch, "advance", interrupted)
    selector = FUSE(random_state=0)
    with pytest.raises(KeyboardInterrupt):
        selector.fit(*xor_data())
    assert top(selector, 2) == {0, 1}


@pytest.mark.parametrize(
    "setting",
    [{"q": 1}, {"n_iterations": 0}, {"seconds": -1}, {"widening": 2}, {"subsample": 1}, {"n_neighbors": 0}],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InvalidInputError, match=next(iter(setting))):
        FUSE(**setting).fit(*xor_data())


def test_td_targets_average_to_the_exact_values():
    env = gym.make("CorruptedChain-v0", n_noise=0)
    policy = env.unwrapped.policy()
    batch = gym_lstd.collect(env, policy, n_steps=3000, seed=0)
    targets = td_targets(batch, 0.9, batch.observations, batch.next_observations, np.random.default_rng(0))
    truth = env.unwrapped.true_values(batch.observations, 0.9)
    assert np.abs(targets - truth).mean() < 0.1 * truth.mean()


@pytest.mark.parametrize("shuffled", [False, True])
def test_td_reward_finds_dimensions_that_act_only_later(shuffled):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(801, 12))
    states[1:, 0] = np.sign(states[:-1, 1] * states[:-1, 2])
    batch = gym_lstd.Transitions(states[:-1], np.zeros(800), states[:-1, 0], states[1:], np.zeros(800))
    batch = batch[rng.permutation(800)] if shuffled else batch
    assert top(FUSE(3000, random_state=0).fit_transitions(batch, 0.9), 3) == {0, 1, 2}


def test_td_reward_ignores_a_slow_irrelevant_dimension():
    env = gym.make("CorruptedChain-v0", n_noise=20, noise_correlation=0.99)
    batch = gym_lstd.collect(env, env.unwrapped.policy(), n_steps=800, seed=0)
    assert FUSE(3000, random_state=0).fit_transitions(batch, 0.9).get_support(indices=True).tolist() == [0]


def test_td_reward_needs_something_to_explain():
    X, _ = xor_data()
    batch = gym_lstd.Transitions(X[:-1], np.zeros(299), np.ones(299), X[1:], np.zeros(299))
    with pytest.raises(InvalidInputError, match="same target"):
        FUSE(10).fit_transitions(batch, 0.9)
