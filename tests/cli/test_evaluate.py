import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gym_lstd
from gym_lstd.cli.events import as_events, unseen_keys
from gym_lstd.data.episodes import Episode
from gym_lstd.errors import InvalidInputError

CORRIDOR = "--env corridor:Corridor-v0 --steps 300"


def test_it_leads_with_the_return_and_needs_no_discount(ask, run):
    command = f"evaluate corridor:forward {CORRIDOR}"
    assert run(f"{command} --level 0.9").splitlines()[1].split()[:4] == ["mean", "return", "1.000", "(90%"]
    answer = ask(command)
    assert (answer["mean_return"]["value"], answer["start_value"], answer["horizon"]) == pytest.approx(
        (1, 1, 30)
    )
    assert ask(f"{command} --horizon 2")["mean_return"]["value"] == 0


def test_with_a_discount_the_old_keys_and_the_saved_file_hold_the_discounted_value(ask):
    command = f"evaluate corridor:forward {CORRIDOR} --env-kwargs length=4 --gamma 0.5"
    answer = ask(f"{command} --save value --save-result result --report report.html")
    assert answer["start_value"] == pytest.approx(0.5**3) == gym_lstd.load("value").start_value
    assert answer["interval"][0] < 0.125 < answer["interval"][1] < 1
    assert answer["mean_return"]["value"] == gym_lstd.load("result").mean_return.value == pytest.approx(1)
    assert {"verdict", "concerns", "diagnostics", "lam", "trace", "n_active", "top_features"} <= set(answer)
    assert f"gym-lstd {command}" in Path("report.html").read_text("utf-8")


def test_a_log_with_no_endings_still_has_a_discounted_value(ask, refuse):
    states = np.arange(201) % 2
    columns = {"observations": states[:-1], "next_observations": states[1:], "rewards": np.ones(200)}
    gym_lstd.Transitions(**columns, actions=np.zeros(200, int), terminated=np.zeros(200)).save("log.npz")
    answer = ask("evaluate --data log.npz --gamma 0.5")
    assert (answer["mean_return"], answer["start_value"]) == (None, pytest.approx(2))
    assert "--horizon" in refuse("evaluate --data log.npz -q")


def test_models_play_deterministically_unless_told_otherwise(ask):
    sb3 = pytest.importorskip("stable_baselines3")
    model = sb3.PPO("MlpPolicy", "CartPole-v1", gamma=0.8, seed=0)
    model.save("model.zip")
    for flag, deterministic in ("", True), ("--stochastic", False):
        answer = ask(f"evaluate model.zip --env CartPole-v1 --steps 300 {flag}")
        same = gym_lstd.evaluate(model, "CartPole-v1", 300, deterministic=deterministic)
        assert answer["mean_return"]["value"] == pytest.approx(same.mean_return.value)
        assert (answer["settings"]["gamma"], answer["settings"]["deterministic"]) == (0.8, deterministic)
        assert answer["start_value"] < 5.01


def test_precision(ask):
    low, high = ask("evaluate --env FrozenLake-v1 --precision 0.05")["mean_return"]["interval"]
    assert 0.01 < high - low <= 0.05


def test_events_rules_and_replays(ask):
    events = "--event fast=corridor.py:quick --event 'length<5' --event terminated --event stukc"
    answer = ask(
        f"evaluate --env corridor:Corridor-v0 --steps 3000 {events} --explain --replay a/b --worst 2"
    )
    rates = {name: rate["value"] for name, rate in answer["events"].items()}
    # Three steps forward within four tosses of a coin.
    assert rates["fast"] == rates["length<5"] == pytest.approx(5 / 16, abs=0.06)
    assert (rates["terminated"], rates["stukc"]) == pytest.approx((1, 0))
    assert "The keys seen: mood, place, stuck" in answer["mean_return"]["concerns"][-1]
    assert [one["event"] for one in answer["explanations"]] == list(rates)
    assert answer["replays"] == [str(Path(f"a/b/worst_{place}.gif")) for place in (1, 2)]
    with Image.open("a/b/worst_2.gif") as film:
        assert film.n_frames == 4  # one for each place


EPISODE = Episode(
    np.zeros(3),
    np.zeros(2),
    np.array([1, -100.0]),
    True,
    {"hits": 2, "mood": "calm", "length": 0, "x": np.nan},
)


@pytest.mark.parametrize(
    ("entry", "name", "happened"),
    [
        ("terminated", "terminated", True),
        ("timed out=truncated", "timed out", False),
        ("crash = last_reward <= -100", "crash", True),
        ("return>0", "return>0", False),
        ("hits", "hits", True),
        ("not hits", "not hits", False),
        ("hits==2", "hits==2", True),
        ("fine=mood==calm", "fine", True),
        ("info.length", "length", False),
        ("x", "x", False),
        ("absent>1", "absent>1", False),
    ],
)
def test_the_ways_to_write_an_event(entry, name, happened):
    events = as_events([entry])
    assert {key: test(EPISODE) for key, test in events.items()} == {name: happened}
    assert len(unseen_keys(events)) == entry.startswith("absent")


@pytest.mark.parametrize("entry", ["mood", "mood>1", "hits==many"])
def test_text_is_neither_a_flag_nor_a_number(entry):
    with pytest.raises(InvalidInputError, match="met the value"):
        as_events([entry])[entry](EPISODE)


def test_a_file_whose_name_is_taken_by_a_module(ask):
    Path("rules").mkdir()
    Path("rules/json.py").write_text("def go(place): return 1")
    assert ask(f"evaluate rules/json.py:go {CORRIDOR}")["mean_return"]["value"] == pytest.approx(1)


def test_no_output_holds_a_secret(run):
    secrets = '--env-kwargs login=horse-battery --env-kwargs \'{"db": {"url": "pg://me:horse@db"}}\''
    outputs = "--save value --save-result result --report report.html --json"
    printed = run(f"evaluate corridor:forward {CORRIDOR} {secrets} --gamma 0.5 {outputs}")
    saved = [zipfile.ZipFile(name).read("gym_lstd.json").decode() for name in ("value", "result")]
    for text in (printed, Path("report.html").read_text("utf-8"), *saved):
        assert ("login" in text, "horse" in text) == (True, False)
