"""A command that fails still prints and saves what it had."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gym_lstd
from gym_lstd.cli import main

FRAGILE = """
import sys, time
import gymnasium as gym
from corridor import Corridor

class Fragile(Corridor):
    taken = 0

    def step(self, action):
        Fragile.taken += 1
        if Fragile.taken >= 900:
            if self.length == 4:
                print("waiting", file=sys.stderr, flush=True)
                time.sleep(60)
            raise OSError("the simulator fell over")
        return super().step(action)

gym.register("Fragile-v0", Fragile, max_episode_steps=30)
"""


@pytest.fixture
def fail(capfd):
    Path("fragile.py").write_text(FRAGILE)

    def answer(command):
        if "fragile" in sys.modules:
            sys.modules["fragile"].Fragile.taken = 0
        status, printed = main([*shlex.split(command), "--json"]), capfd.readouterr()
        assert status == 1
        return json.loads(printed.out), printed.err

    return answer


def test_what_had_finished_is_printed_and_saved(fail):
    env = "--env fragile:Fragile-v0"
    answer, error = fail(f"evaluate {env} --steps 1000 --save-result result.npz --report report.html")
    assert (answer["partial"], "fell over" in error) == (True, True)
    assert 850 < answer["n_steps"] == gym_lstd.load("result.npz").settings["n_steps"]
    assert "was ended by an error" in Path("report.html").read_text("utf-8")
    answer, _ = fail(f"collect {env} --steps 1000 --save log.csv")
    assert answer["n_steps"] == len(gym_lstd.read_log("log.csv")) == 899
    answer, _ = fail(f"rank corridor:still corridor:forward {env} --budget 1200 --report ranking.html")
    assert (answer["ranking"][0]["name"], answer["complete"]) == ("corridor:forward", False)
    answer, _ = fail(f"lspi {env} --gamma 0.9 --steps 1000 --save policy.npz")
    assert (len(answer["rounds"]), gym_lstd.load("policy.npz").predict(0)[0]) == (1, 1)


def test_ctrl_c_in_a_real_process(fail):
    arguments = shlex.split("collect --env fragile:Fragile-v0 --env-kwargs length=4 --save log.npz")
    code = "import sys; from gym_lstd.cli import main; sys.exit(main())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  (a runner may ignore it)
    with subprocess.Popen([sys.executable, "-c", code, *arguments], preexec_fn=heed, **pipes) as process:
        assert any("waiting" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        printed, _ = process.communicate(timeout=30)
    assert (process.returncode, printed[:9]) == (130, "899 steps")
    assert len(gym_lstd.load("log.npz")) == 899


@pytest.mark.parametrize(
    ("command", "key"),
    [
        ("evaluate --steps 200 --save-result saved.npz --report report.html", "mean_return"),
        ("collect --steps 200 --save saved.npz", "mean_reward"),
        ("lspi --steps 200 --gamma 0.9 --save saved.npz", "status"),
    ],
)
def test_the_answer_is_printed_though_saving_fails(command, key, fail, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(gym_lstd.storage, "save", full)
    answer, error = fail(f"{command} --env corridor:Corridor-v0")
    assert answer[key] is not None
    assert "No space left" in error
    assert Path("report.html").exists() == ("report" in command)


def test_episodes_and_metrics(ask):
    command = "evaluate corridor:forward --env corridor:Corridor-v0 --episodes 12 --metric"
    answer = ask(f"{command} place --metric steps=length")
    assert answer["n_episodes"] == 12
    assert [answer["metrics"][name]["value"] for name in ("place", "steps")] == pytest.approx([6, 3])
