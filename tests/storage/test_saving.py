import json
import os
import pickle
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces as gym_spaces
from hypothesis import given
from hypothesis import strategies as st

import gym_lstd
from gym_lstd import spaces
from gym_lstd.errors import FileFormatError, InvalidInputError, UnsupportedError
from gym_lstd.features import FeatureMap, Polynomial
from gym_lstd.solvers import RidgeLSTD

SAMPLE = Path(__file__).parent / "files" / "v1" / "table.npz"


@pytest.fixture(scope="module")
def batch():
    return gym_lstd.collect("CartPole-v1", None, 400, seed=0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.npz"


def fit(batch, features, policy=None, **options):
    return gym_lstd.estimate_value(policy, batch, 0.9, features=features, solver=RidgeLSTD(0.01), **options)


def assert_same_rows(one, other):
    for first, second in zip(spaces.leaves(one.columns()), spaces.leaves(other.columns()), strict=True):
        np.testing.assert_array_equal(first, second, strict=True)


def rewrite(path, change=lambda header: None, **members):
    with zipfile.ZipFile(SAMPLE) as old, zipfile.ZipFile(path, "w") as new:
        header = json.loads(old.read("gym_lstd.json"))
        change(header)
        new.writestr("gym_lstd.json", json.dumps(header))
        for name in old.namelist()[1:]:
            with new.open(name, "w") as member:
                np.save(member, members.get(name.removesuffix(".npy"), np.load(old.open(name))))


ARRAY_SPACES = st.sampled_from(
    [
        gym_spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
        gym_spaces.Box(0, 255, (2, 2, 3), np.uint8),
        gym_spaces.Box(np.float32([-1, 0]), np.float32([np.inf, 2])),
        gym_spaces.Discrete(4, start=-2),
        gym_spaces.MultiDiscrete([2, 5], start=[1, 0]),
        gym_spaces.MultiBinary([2, 2]),
    ]
)
KEYS = st.sampled_from(["kind", "z", "../a", "a.0", "é"])
SPACES = st.recursive(
    ARRAY_SPACES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=2).map(gym_spaces.Tuple)
        | st.dictionaries(KEYS, inner, min_size=1, max_size=3).map(lambda d: gym_spaces.Dict(list(d.items())))
    ),
    max_leaves=4,
)


@given(space=SPACES)
def test_transitions_of_any_space_come_back(space, tmp_path_factory):
    space.seed(0)
    states = [space.sample() for _ in range(6)]
    batch = gym_lstd.Transitions(
        states[:5], [0] * 5, range(5), states[1:], [0, 1, 0, 0, 0], observation_space=space
    )
    batch.save(path := tmp_path_factory.mktemp("any") / "batch")
    loaded = gym_lstd.load(path)
    assert_same_rows(loaded, batch)
    assert spaces.leaf_spaces(loaded.observation_space) == spaces.leaf_spaces(space)
    assert loaded.episodes.tolist() == batch.episodes.tolist()


def test_a_value_comes_back_whole_and_saves_to_the_same_bytes(batch, path, tmp_path):
    value = gym_lstd.estimate_value(None, batch, 0.9, solver=RidgeLSTD())
    value.save(path)
    loaded = gym_lstd.load(str(path))
    assert (loaded(batch.next_observations) == value(batch.next_observations)).all()
    assert (repr(loaded), loaded.settings, loaded.interval(0.8)) == (
        repr(value),
        value.settings,
        value.interval(0.8),
    )
    assert loaded.difference(value).standard_error == pytest.approx(np.sqrt(2 * value.start.fit_variance))
    value.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()
    with np.load(path) as arrays:
        assert (arrays["coef"] == value.coef).all()


class Cubes(Polynomial):
    def __call__(self, observations):
        return super().__call__(observations) ** 3


class Tanh(FeatureMap):
    names = ("a", "b", "c", "d")

    def __call__(self, observations):
        return np.tanh(observations)


@pytest.mark.parametrize(
    "features", [np.sin, Cubes(4, 1), Tanh(), [np.cos, Polynomial(4), lambda x: x[:, :2]]]
)
def test_own_features_are_passed_again(batch, path, features):
    value = fit(batch, features)
    value.save(path)
    loaded = gym_lstd.load(path, features=features)
    assert (loaded(batch.observations) == value(batch.observations)).all()
    assert loaded.active_features == value.active_features
    loaded.save(path)
    assert gym_lstd.load(path, features=features).start_value == value.start_value
    with pytest.raises(InvalidInputError, match=r"load\(path, features=\.\.\.\)"):
        gym_lstd.load(path)


def test_other_features_are_refused(batch, path):
    fit(batch, np.sin).save(path)
    with pytest.raises(InvalidInputError, match="does not predict what it did"):
        gym_lstd.load(path, features=np.cos)


def test_q_needs_the_policy_again(batch, path):
    def lean(observation):
        return int(observation[2] > 0)

    value = fit(batch, Polynomial(4), lean)
    value.save(path)
    pairs = batch.observations, batch.actions
    assert (gym_lstd.load(path, policy=lean).q(*pairs) == value.q(*pairs)).all()
    with pytest.raises(UnsupportedError, match="policy=target"):
        gym_lstd.load(path).q(*pairs)


def test_a_network_is_passed_again(batch, path, tmp_path):
    a2c = partial(pytest.importorskip("stable_baselines3").A2C, "MlpPolicy", "CartPole-v1")
    a2c(seed=0).save(model := tmp_path / "model.zip")
    value = fit("CartPole-v1", "network", model, n_steps=300)
    value.save(path)
    assert (gym_lstd.load(path, policy=model)(batch.observations) == value(batch.observations)).all()
    with pytest.raises(InvalidInputError, match=r"A2C.*policy=\.\.\."):
        gym_lstd.load(path)
    with pytest.raises(InvalidInputError, match="same weights"):
        gym_lstd.load(path, policy=a2c(seed=1))


def test_an_lspi_policy_comes_back_and_its_path_is_a_policy(batch, path):
    policy = gym_lstd.lspi(batch, 0.9, solver=RidgeLSTD(0.01), max_iterations=2, seed=0).policy
    policy.save(path)
    assert (gym_lstd.load(path).q_values(batch.observations) == policy.q_values(batch.observations)).all()
    assert_same_rows(*(gym_lstd.collect("CartPole-v1", one, 50, seed=0) for one in (policy, str(path))))


def test_available_is_passed_again(batch, path):
    def never_left_when_leaning(observations):
        return np.column_stack([observations[:, 2] < 0, np.ones(len(observations))])

    options = {"features": np.sin, "available": never_left_when_leaning}
    policy = gym_lstd.lspi(batch, 0.9, solver=RidgeLSTD(0.01), max_iterations=2, seed=0, **options).policy
    policy.save(path)
    assert (
        gym_lstd.load(path, **options).predict(batch.observations)[0] == policy.predict(batch.observations)[0]
    ).all()
    with pytest.raises(InvalidInputError, match=r"never_left_when_leaning.*available="):
        gym_lstd.load(path, features=np.sin)
    with pytest.raises(InvalidInputError, match="does not predict"):
        gym_lstd.load(
            path, features=np.sin, available=lambda x: ~never_left_when_leaning(x).astype(bool) | [1, 0]
        )
    with pytest.raises(InvalidInputError, match=r"gym_lstd\.load"):
        gym_lstd.collect("CartPole-v1", path, 10)


def test_a_save_that_fails_leaves_the_old_file(batch, path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    path.write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        batch.save(path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_saving_keeps_links_and_permissions(batch, path, tmp_path):
    path.touch(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    batch.save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, len(gym_lstd.load(path))) == (True, 0o600, 400)


def test_places_that_cannot_take_a_file(batch, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for place, reason in ((".", "folder"), ("pipe", "device"), ("none/a.npz", "no folder")):
        with pytest.raises(InvalidInputError, match=reason):
            batch.save(tmp_path / place)
    with pytest.raises(InvalidInputError, match="No such file"):
        gym_lstd.load(tmp_path / "missing.npz")


def test_damage_anywhere_is_refused_or_harmless(path):
    whole, truth, refused = SAMPLE.read_bytes(), gym_lstd.load(SAMPLE), 0
    for place in range(0, len(whole), 41):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                loaded = gym_lstd.load(path)
            except FileFormatError:
                refused += 1
            else:
                assert (repr(loaded), loaded.coef.tolist()) == (repr(truth), truth.coef.tolist())
    assert refused > 1.5 * len(whole) / 41


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(version=99), "version 99.*Upgrade"),
        (lambda header: header["content"].update(features={"kind": "os.getcwd"}), "has no 'os.getcwd'"),
        (lambda header: header["content"].update(policy=1), "has no 'value_function' with"),
        (lambda header: header["content"].update(intercept=7), "does not predict"),
        (lambda header: header["content"].update(features=3), "damaged"),
        (lambda header: header.update(content=header["content"]["features"]), "another kind"),
    ],
)
def test_headers_outside_the_schema_are_refused(path, change, message):
    rewrite(path, change)
    with pytest.raises(FileFormatError, match=message):
        gym_lstd.load(path)


def test_nothing_is_unpickled(path, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    writers = [
        lambda: rewrite(path, coef=np.array([Marker()])),
        lambda: path.write_bytes(pickle.dumps(Marker())),
        lambda: np.savez(path, observations=np.array([Marker()])),
    ]
    for write in writers:
        write()
        for read in (gym_lstd.load, lambda path: gym_lstd.estimate_value(None, path, 0.9)):
            with pytest.raises(FileFormatError):
                read(path)
    assert not (tmp_path / "ran").exists()
