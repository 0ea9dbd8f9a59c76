from pathlib import Path

import pytest

CORRIDOR = "--env corridor:Corridor-v0"


def test_a_failing_policy_is_named_and_the_others_are_ranked(ask, run):
    command = (
        f"rank corridor:broken corridor:still corridor:forward {CORRIDOR} --budget 900 --event terminated"
    )
    answer = ask(f"{command} --report report.html")
    best, second, failed = answer["ranking"]
    assert [one["name"] for one in answer["ranking"]] == [
        f"corridor:{n}" for n in ("forward", "still", "broken")
    ]
    assert (best["mean_return"]["value"], second["behind"]["value"]) == pytest.approx((1, 1))
    assert (best["tied"], second["tied"], second["events"]["terminated"]["value"]) == (True, False, 0)
    assert (failed["mean_return"], failed["error"][:17]) == (None, "ZeroDivisionError")
    assert 0 < answer["n_steps"] <= 900
    assert "Which leads so far?" in Path("report.html").read_text("utf-8")
    assert not answer["complete"]
    assert run(command).startswith("Leader: corridor:forward. Not every policy")
    assert run(command.replace("corridor:broken", "")).startswith(
        "Best: corridor:forward. It is clearly ahead"
    )


def test_compare_survives_a_failing_policy_too(ask):
    answer = ask(
        f"compare corridor:broken corridor:forward {CORRIDOR} --steps 99 --gamma 0.5 --report r.html"
    )
    assert [one["start_value"] for one in answer["ranking"]] == [pytest.approx(0.25), None]


def test_a_folder_of_checkpoints_and_a_zoo_run(ask):
    sb3 = pytest.importorskip("stable_baselines3")
    Path("run").mkdir()
    for steps in (900, 1000):
        sb3.A2C("MlpPolicy", "CartPole-v1", seed=steps).save(f"run/rl_model_{steps}_steps.zip")
    Path("run/damaged.zip").write_text("half a download")
    ranking = ask("rank run --env CartPole-v1 --budget 1000")["ranking"]
    assert [one["error"] is None for one in ranking] == [True, True, False]

    Path("run/CartPole-v1").mkdir()
    Path("run/CartPole-v1/config.yml").write_text("policy: MlpPolicy")
    Path("run/CartPole-v1/args.yml").write_text("env: CartPole-v1")
    assert ask("rank run --budget 1000")["ranking"] == ranking
    assert ask("rank 'run/rl_*.zip' --budget 1000")["ranking"][0]["name"] == ranking[0]["name"]
