import io
import subprocess
import sys
from pathlib import Path

import pytest

import gym_lstd
from gym_lstd.cli import main

CORRIDOR = "--env corridor:Corridor-v0 --steps 300"


def test_collect_learn_and_rank(ask, run):
    assert ask(f"collect {CORRIDOR} --save log.npz")["n_steps"] == len(gym_lstd.load("log.npz")) == 300
    assert ask("lspi --data log.npz --gamma 0.5 --save policy.npz")["status"] == "converged"
    command = "compare corridor:still policy.npz --data log.npz --gamma 0.5"
    best, worst = ask(command)["ranking"]
    assert (best["name"], best["start_value"], best["behind"]) == (
        "policy.npz",
        pytest.approx(0.25, abs=0.01),
        None,
    )
    assert worst["behind"]["value"] == pytest.approx(0.25, abs=0.01)
    assert "2.  corridor:still" in run(command)
    assert ask(f"lspi {CORRIDOR} --gamma 0.5 --save grown.npz")["rounds"][-1]["n_steps"] == 300
    assert gym_lstd.load("grown.npz").predict([0, 1, 2])[0].tolist() == [1, 1, 1]


def test_lspi_says_what_it_gains_or_why_it_cannot(ask, run):
    run(f"collect {CORRIDOR} --save log.npz")
    answer = ask("lspi --data log.npz --gamma 0.5 --horizon 4 --save policy.npz")
    assert answer["gain"]["interval"][0] > 0
    assert answer["concerns"] == []
    run("collect --env CliffWalking-v1 --steps 100 --save lost.npz")
    assert "never shows a goal" in run("lspi --data lost.npz --gamma 0.9 --save lost-policy.npz")


def test_a_value_that_the_data_cannot_support(ask, run):
    run(f"collect corridor:still {CORRIDOR} --save log.npz")
    answer = ask(command := "evaluate corridor:forward --data log.npz --gamma 0.5")
    assert (answer["verdict"], answer["interval"]) == ("do not trust", [None, None])
    assert answer["concerns"][0] in run(command)


def test_a_model_with_statistics_a_buffer_and_a_zoo_run(ask):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env = VecNormalize(make_vec_env("CartPole-v1"))
    model = sb3.DQN("MlpPolicy", env, gamma=0.8, buffer_size=300, learning_starts=1000, seed=0).learn(300)
    model.save("model.zip")
    model.save_replay_buffer("buffer.pkl")
    env.save("statistics.pkl")

    answer = ask(
        "evaluate model.zip --env CartPole-v1 --steps 400 --seed 3 --vec-normalize statistics.pkl --audit "
        "--stochastic"
    )
    audit = gym_lstd.audit_critic(model, "CartPole-v1", n_steps=400, seed=3)
    assert (answer["start_value"], answer["settings"]["gamma"]) == (audit.value.start_value, 0.8)
    assert answer["audit"]["critic_rmse"] == pytest.approx(audit.critic_rmse)
    settings = ask("evaluate model --data buffer.pkl --no-vec-normalize --deterministic --algorithm dqn")[
        "settings"
    ]
    assert (settings["n_steps"], settings["off_policy"], settings["deterministic"]) == (300, True, True)

    Path("run/CartPole-v1").mkdir(parents=True)
    Path("run/CartPole-v1/config.yml").write_text("policy: MlpPolicy")
    Path("run/CartPole-v1/args.yml").write_text("env: CartPole-v1")
    model.save("run/CartPole-v1.zip")
    assert ask("evaluate run --steps 100 --no-vec-normalize")["settings"]["source"] == "CartPole-v1"


def test_reproduce(ask):
    answer = ask("reproduce out --only figure_1 --quick --jobs 1")
    assert list(answer["results"]) == ["figure_1"]
    assert sorted(map(Path, answer["files"])) == sorted(Path("out").iterdir())


def test_gtp(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1 protocol_version\nquit\n")))
    assert run("gtp --simulations 10").split() == ["=1", "2", "="]


def test_train_go_prior_passes_only_what_was_given(ask, monkeypatch):
    from gym_lstd import go

    calls = []
    monkeypatch.setattr(go, "train_prior", lambda *a, **k: calls.append((a, k)) or go.Prior([1], [0.5]))
    assert ask("train-go-prior prior.npz --games 2")["n_weights"] == 1
    assert calls == [((Path("prior.npz"),), {"games": 2, "seed": 0, "n_jobs": None})]


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("evaluate --env CartPole-v1 --audit", 1, "such as --gamma 0.99"),
        ("evaluate --env CartPole-v1 --gamma 0.9 --steps 0", 1, "--steps is 0"),
        ("evaluate --env Nowhere-v0 --gamma 0.9", 1, "Nowhere"),
        ("evaluate --data missing.npz --gamma 0.9", 1, "no logged data at missing.npz"),
        ("evaluate --data corridor.py --gamma 0.9", 1, "Cannot read corridor.py"),
        ("evaluate corridor:absent --env CartPole-v1", 1, "Cannot import corridor:absent"),
        ("evaluate corridor:broken --env CartPole-v1 --gamma 0.9", 1, "ZeroDivisionError: first line second"),
        ("evaluate corridor:broken --env CartPole-v1 --report no/report.html", 1, "no folder"),
        ("evaluate --data log.npz --save ./log.npz", 2, "also an input"),
        ("evaluate model --env CartPole-v1 --save model.zip", 2, "also an input"),
        ("evaluate --env CartPole-v1 --save a --report a", 2, "another output"),
        ("evaluate --gamma 0.9", 2, "Pass --env"),
        ("evaluate --env CartPole-v1 --data log.npz", 2, "not both"),
        ("evaluate --env CartPole-v1 --env-kwargs length", 2, "KEY=VALUE"),
        ("evaluate --env CartPole-v1 --level 95", 2, "--level"),
        ("collect --env CartPole-v1", 2, "--save"),
        ("evaluate --env CartPole-v1 --env-kwargs a=1 b=2", 2, "Repeat --env-kwargs"),
        ("evaluate --env CartPole-v1 --event length=5", 2, "write =="),
        ("evaluate --env CartPole-v1 --event a=>", 2, "Write a test"),
        ("evaluate --env CartPole-v1 --event a --event a", 2, "Two events"),
        ("evaluate --env CartPole-v1 --names x,y", 1, "names"),
        ("evaluate --env CartPole-v1 --decimal ,", 2, "--data only"),
        ("evaluate --env FourRooms-v0 --replay corridor.py", 1, "--replay"),
        ("evaluate --data log.npz --replay gifs", 2, "need an environment"),
        ("evaluate absent.py:rule --env CartPole-v1", 1, "no file absent.py"),
        ("evalute", 2, "No such command"),
    ],
)
def test_errors_take_one_line(command, status, message, capsys):
    assert main(command.split()) == status
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n"), printed.err[:7]) == ("", 1, "error: ")
    assert message in printed.err


def test_ctrl_c_and_tracebacks():
    assert main(["collect", "corridor:interrupted", "--env", "CartPole-v1", "--save", "log.npz"]) == 130
    assert not Path("log.npz").exists()
    with pytest.raises(ZeroDivisionError):
        main(["--traceback", "collect", "corridor:broken", "--env", "CartPole-v1", "--save", "log.npz"])


def test_help_warns_of_code_in_models_and_loads_nothing_heavy():
    script = """
import sys
from gym_lstd.cli import main
main([]), main(["evaluate", "--help"]), main(["--version"])
assert not {"torch", "numba", "sklearn", "matplotlib", "scipy", "rich"} & set(sys.modules)
"""
    printed = " ".join(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert printed.count("runs the code in it") >= 2
