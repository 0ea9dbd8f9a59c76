"""Files of every format version still open, and the schema keeps up with the classes and the manual."""

import dataclasses
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gym_lstd
import gym_lstd.control
import gym_lstd.evaluation
from gym_lstd.features import FeatureMap
from gym_lstd.storage.schema import KINDS, RETIRED, VERSION

FILES = Path(__file__).parent / "files"


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_old_files_predict_what_they_did(version):
    folder = FILES / f"v{version}"
    expected = json.loads((folder / "expected.json").read_text())
    value = gym_lstd.load(folder / "value.npz", features=np.square)
    table = gym_lstd.load(folder / "table.npz", policy=lambda state: 1 + (state == 2))
    found = {
        "value": value(expected["points"]),
        "interval": value.interval(),
        "table": table([0, 1, 2]),
        "table_q": table.q([0, 1], [0, 3]),
        "policy": gym_lstd.load(folder / "policy.npz").q_values(expected["points"]),
    }
    if version > 1:
        result, modelled = (gym_lstd.load(folder / f"{name}.npz") for name in ("result", "modelled"))
        found |= {
            "mean_return": result.mean_return.interval(),
            "left": result.events["left"].interval(),
            "steered": gym_lstd.load(folder / "steered.npz").predict(expected["points"])[0],
            "cvar": result.cvar(0.3).value,
            "timed": result.value(expected["points"], 7),
        }
        # Its network runs in float32.
        np.testing.assert_allclose(
            np.ravel(modelled.interval_at(expected["points"])), expected["modelled"], rtol=1e-3
        )
        assert [len(episode) for episode in result.episodes] == [20] * 10
    for name, numbers in found.items():
        np.testing.assert_allclose(numbers, expected[name], rtol=1e-6, err_msg=name)
    assert "start value" in repr(value)

    batch = gym_lstd.load(folder / "transitions.npz")
    assert batch.discounts(0.5).tolist() == [0.5, 0, 0.5, 0.5]
    assert batch.rewards.tolist() == [1, 2, 3, 4]
    assert list(batch.observation_space) == ["z", "a"]
    assert batch.observation_space["z"][0].start == -1


def test_the_samples_hold_every_kind():
    kinds = set()
    for path in FILES.glob("v*/*.npz"):
        with zipfile.ZipFile(path) as archive:
            kinds |= set(re.findall(r'"kind": "(\w+)"', archive.read("gym_lstd.json").decode()))
    assert kinds - {"array", "float", "tuple", "dict"} == {*KINDS, *RETIRED}


@pytest.mark.parametrize("name", KINDS)
def test_no_field_is_left_out(name):
    cls = KINDS[name].cls
    if dataclasses.is_dataclass(cls):
        fields = {field.name for field in dataclasses.fields(cls) if field.init}
        assert fields - {"policy"} == set(KINDS[name].fields)


def test_every_feature_map_of_the_library_has_a_kind():
    def descendants(cls):
        return {cls}.union(*map(descendants, cls.__subclasses__()))

    saved = {kind.cls for kind in KINDS.values()}
    ours = {cls for cls in descendants(FeatureMap) if cls.__module__.startswith("gym_lstd.")}
    assert {cls for cls in ours - saved if not cls.__abstractmethods__} == set()


def test_the_manual_lists_the_schema():
    page = (Path(__file__).parents[2] / "docs" / "file-format.md").read_text("utf-8")
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", page, re.MULTILINE))
    for name, kind in (KINDS | RETIRED).items():
        assert tuple(rows[name].split(", ")) == kind.fields
