"""Files of every version still open, and the table of kinds keeps up with the classes and the manual."""

import dataclasses
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gym_lstd
from gym_lstd.features import FeatureMap
from gym_lstd.storage.kinds import KINDS, VERSION
from gym_lstd.transitions.fields import PER_ROW, WHOLE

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
    if version > 2:
        measured = gym_lstd.load(folder / "measured.npz")
        found["cost"] = measured.metrics["cost"].interval()
        for episode in measured.episodes:
            assert episode.infos["arm"]["heat"].tolist() == [1, 2, 3]
            assert episode.infos["cost"].tolist() == [2 if action else None for action in episode.actions]
    for name, numbers in found.items():
        np.testing.assert_allclose(numbers, expected[name], rtol=1e-6, err_msg=name)
    assert "start value" in repr(value)

    batch = gym_lstd.load(folder / "transitions.npz")
    assert batch.discounts(0.5).tolist() == [0.5, 0, 0.5, 0.5]
    assert batch.rewards.tolist() == [1, 2, 3, 4]
    assert list(batch.observation_space) == ["z", "a"]
    assert batch.observation_space["z"][0].start == -1


@pytest.mark.parametrize("path", sorted(FILES.glob("v*/*.npz")), ids=lambda path: "/".join(path.parts[-2:]))
def test_a_file_opens_as_the_first_act_of_a_new_process(path):
    own = ", features=lambda x: x**2" * (path.stem == "value")
    code = f"import sys, gym_lstd; print(gym_lstd.load(sys.argv[1]{own})); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    if path.stem == "transitions":
        assert run.stdout.startswith("Transitions(4 rows")
        assert "gym_lstd.solvers" not in run.stdout.split()


@pytest.mark.parametrize("blind", [{"doubt": {"kind": "float", "text": "inf"}}, {"degrees_of_freedom": 0}])
def test_an_infinite_interval_of_version_1_stays_infinite(blind, tmp_path):
    path = tmp_path / "value.npz"
    with zipfile.ZipFile(FILES / "v1" / "table.npz") as old, zipfile.ZipFile(path, "w") as new:
        header = json.loads(old.read("gym_lstd.json"))
        start = header["content"]["start"]
        start["bounds"]["items"] = [1, 10]
        (start if "doubt" in blind else start["noises"]["items"][0]).update(blind)
        for name in old.namelist():
            new.writestr(name, json.dumps(header) if name.endswith(".json") else old.read(name))
    for _ in range(2):
        value = gym_lstd.load(path)
        assert value.interval() == value.difference(gym_lstd.load(path)).interval() == (-np.inf, np.inf)
        value.save(path)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_an_old_estimate_is_still_paired_with_itself(version):
    one, other = (gym_lstd.load(FILES / f"v{version}" / "table.npz") for _ in range(2))
    assert one.start.terms.any()
    assert not one.difference(other).terms.any()


def test_the_samples_hold_every_kind():
    kinds = set()
    for path in FILES.glob("v*/*.npz"):
        with zipfile.ZipFile(path) as archive:
            kinds |= set(re.findall(r'"kind": "(\w+)"', archive.read("gym_lstd.json").decode()))
    assert kinds - {"array", "float", "tuple", "dict"} == {*KINDS, "estimate", "noise"}


@pytest.mark.parametrize("name", KINDS)
def test_no_field_is_left_out(name):
    cls = KINDS[name].cls
    if dataclasses.is_dataclass(cls):
        fields = {field.name for field in dataclasses.fields(cls) if field.init}
        assert fields - {"policy", "learn"} == set(KINDS[name].fields)
    if name == "transitions":
        assert set(KINDS[name].fields) == {*PER_ROW.split(), *WHOLE.split()}


def test_every_feature_map_of_the_library_has_a_kind():
    def descendants(cls):
        return {cls}.union(*map(descendants, cls.__subclasses__()))

    saved = {kind.cls for kind in KINDS.values()}
    ours = {cls for cls in descendants(FeatureMap) if cls.__module__.startswith("gym_lstd.")}
    assert {cls for cls in ours - saved if not cls.__abstractmethods__} == set()


def test_the_manual_lists_every_kind():
    page = (Path(__file__).parents[2] / "docs" / "file-format.md").read_text("utf-8")
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", page, re.MULTILINE))
    for name, kind in KINDS.items():
        assert tuple(rows[name].split(", ")) == kind.fields
