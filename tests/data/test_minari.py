from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text, Tuple

import gym_lstd
from gym_lstd import collect, spaces, text
from gym_lstd.data.inputs import resolve
from gym_lstd.errors import FileFormatError, InvalidInputError

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def episode(observations, actions, rewards, terminated, truncated):
    return minari.data_collector.EpisodeBuffer(
        observations=observations,
        actions=actions,
        rewards=list(rewards),
        terminations=list(terminated),
        truncations=list(truncated),
    )


def store(batch, name="team/logged-v0", **options):
    episodes = []
    for number in np.unique(batch.episodes):
        rows = batch[batch.episodes == number]
        observations = spaces.concatenate([rows.observations, spaces.take(rows.next_observations, [-1])])
        # The flag of a cut is left out, as in many datasets.
        episodes.append(
            episode(observations, rows.actions, rows.rewards, rows.terminated, [False] * len(rows))
        )
    return minari.create_dataset_from_buffers(
        name, episodes, observation_space=batch.observation_space, action_space=batch.action_space, **options
    )


def assert_same_rows(source, expected):
    batch = resolve(None, source)[1]
    spaces.map_batch(np.testing.assert_array_equal, batch.columns(), expected.columns())


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "FrozenLake-v1", "Blackjack-v1"])
def test_a_dataset_gives_back_its_steps_as_object_id_or_folder(root, env_id):
    batch = collect(env_id, None, 25, seed=0)
    dataset = store(batch)
    for source in (dataset, "team/logged-v0", root / "team/logged-v0", str(root / "team/logged-v0/data")):
        assert_same_rows(source, batch)


def test_a_filter_is_honoured():
    batch = collect("FrozenLake-v1", None, 40, seed=0)
    dataset = store(batch)
    assert_same_rows(dataset.filter_episodes(lambda e: e.id % 2 == 1), batch[batch.episodes % 2 == 1])
    with pytest.raises(InvalidInputError, match="no steps"):
        resolve(None, dataset.filter_episodes(lambda e: False))


def test_dict_observations_are_read_by_key_and_images_exactly():
    space = Dict(
        [("z", Box(0, 9, (1,))), ("a", Box(0, 255, (32, 32, 3), np.uint8)), ("t", Tuple([Discrete(4)]))]
    )
    images = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    observations = {"z": np.float32([[7], [8], [9]]), "a": images, "t": (np.arange(3),)}
    steps = episode(observations, np.array([0, 1]), [1.0, 2.0], [False, True], [False, False])
    dataset = minari.create_dataset_from_buffers(
        "dict-v0", [steps], observation_space=space, action_space=Discrete(2), jpeg_encoding=False
    )
    batch = resolve(None, dataset)[1]
    spaces.map_batch(
        np.testing.assert_array_equal, batch.next_observations, spaces.take(observations, [1, 2])
    )


def test_what_cannot_be_read_is_named(root):
    with pytest.raises(InvalidInputError, match="downloaded first"):
        resolve(None, "team/absent-v0")
    store(collect("FrozenLake-v1", None, 5, seed=0))
    (root / "team/logged-v0/data/main_data.hdf5").write_bytes(b"damaged")
    with pytest.raises(FileFormatError, match="cannot read"):
        resolve(None, "team/logged-v0")


def test_infos_masks_and_text_carry_through(root):
    infos = {
        "action_mask": np.array([[1, 0], [0, 1], [0, 0]]),
        "cost": np.array([0.0, 2.0, 3.0]),
        "arm": {"heat": np.array([20, 21, 25])},
    }
    steps = replace(episode(["go", "é", ""], np.array([0, 1]), [1.0, 0.0], [0, 1], [0, 0]), infos=infos)
    dataset = minari.create_dataset_from_buffers(
        "text-v0",
        [steps] * 12,
        observation_space=Text(2, min_length=0, charset="goé"),
        action_space=Discrete(2),
    )
    log = gym_lstd.read_log(dataset)
    assert (log.masks[:2].tolist(), log.next_masks[:2].tolist()) == ([[1, 0], [0, 1]], [[0, 1], [1, 1]])
    assert text.decoded(log.observation_space, log.observations[:2]) == ["go", "é"]
    metrics = {"cost": lambda e: e.infos["cost"].sum(), "heat": lambda e: e.info["arm"]["heat"]}
    result = gym_lstd.evaluate(None, dataset, metrics=metrics)
    assert [result.metrics[name].value for name in metrics] == pytest.approx([5, 25])
