"""Logged data in a file that a user wrote with NumPy."""

import numpy as np
import pytest

import gym_lstd
from gym_lstd.data.inputs import resolve
from gym_lstd.errors import GymLSTDError

BATCH = gym_lstd.collect("CartPole-v1", None, 200, seed=0, env_kwargs={"max_episode_steps": 15})
COLUMNS = {name: getattr(BATCH, name) for name in ("observations", "actions", "rewards", "next_observations")}
DONES = BATCH.terminated | BATCH.truncated
SHORT = dict(zip(("obs", "action", "Reward", "next_obs"), COLUMNS.values(), strict=True))


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "columns",
    [
        COLUMNS | {"terminated": BATCH.terminated, "truncated": BATCH.truncated, "infos": [{}] * 200},
        COLUMNS | {"terminals": BATCH.terminated * 1.0, "timeouts": BATCH.truncated[:, None]},
        SHORT | {"done": DONES, "timeouts": BATCH.truncated & ~BATCH.terminated},
        SHORT | {"dones": DONES[:, None], "terminations": BATCH.terminated},
    ],
)
def test_the_usual_names_are_read(tmp_path, write, columns):
    write(tmp_path / "log.npz", **columns)
    batch = resolve(None, str(tmp_path / "log.npz"))[1]
    assert (batch.next_observations == BATCH.next_observations).all()
    assert (batch.discounts(0.9) == BATCH.discounts(0.9)).all()
    assert (batch.starts == BATCH.starts).all()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"x": [1], "rewards": [1]},
            "no column for the action. Its columns are x, rewards",
        ),
        (SHORT | {"states": BATCH.observations, "terminated": DONES}, "both obs and states"),
        (COLUMNS | {"terminated": DONES[1:]}, r"terminated has shape \(199,\)"),
        (COLUMNS | {"observations": [{"a": 1}]}, "Cannot read observations"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, columns, message):
    np.savez(tmp_path / "log.npz", **columns)
    with pytest.raises(GymLSTDError, match=message):
        gym_lstd.estimate_value(None, tmp_path / "log.npz", 0.9)
    with pytest.raises(GymLSTDError, match="not saved by gym_lstd"):
        gym_lstd.load(tmp_path / "log.npz")


def test_saved_transitions_are_a_source_under_any_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BATCH.save("log")
    assert resolve(None, "log")[1].observation_space == BATCH.observation_space
    with pytest.raises(GymLSTDError, match="Transitions, not a policy"):
        gym_lstd.estimate_value("log", "CartPole-v1", 0.9)
    with pytest.raises(GymLSTDError, match=r"no logged data at other\.npz"):
        resolve(None, "other.npz")
