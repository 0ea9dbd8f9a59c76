import shlex

import pytest
from typer import BadParameter

from gym_lstd.cli.env_kwargs import as_env_kwargs, public_command

CORRIDOR = "--env corridor:Corridor-v0 --steps 300"


def test_values_are_literals_or_text():
    entries = ["map_name=8x8", "c=1e-3", "d=(1, 2)", '{"e": ["x=1"]}', "f=print(1)", "g=[TRUE, no, null]"]
    assert as_env_kwargs([*entries, "h='no'", "i=-inf", "j=n"]) == {
        "map_name": "8x8",
        "c": 0.001,
        "d": (1, 2),
        "e": ["x=1"],
        "f": "print(1)",
        "g": [True, False, None],
        "h": "no",
        "i": float("-inf"),
        "j": "n",
    }


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "FrozenLake", None])
@pytest.mark.parametrize(("words", "flag"), [("false FALSE False no No OFF", False), ("TRUE yes On", True)])
def test_every_spelling_of_a_flag(env_id, words, flag):
    for word in words.split():
        assert as_env_kwargs([f"is_slippery={word}"], env_id)["is_slippery"] is flag


def test_the_environment_says_what_is_a_flag_and_what_is_text(monkeypatch):
    monkeypatch.syspath_prepend(".")
    for entry in ("windy=n", "windy='False'", '{"windy": "no"}', "lit=F"):
        assert list(as_env_kwargs([entry], "corridor:Corridor-v0").values()) == [False]
    assert as_env_kwargs(["mode=off"], "corridor:Corridor-v0") == {"mode": "off"}
    for entry in ("windy=flase", "windy=", "lit=nope"):
        with pytest.raises(BadParameter, match="is a flag"):
            as_env_kwargs([entry], "corridor:Corridor-v0")


def test_the_shared_command_keeps_only_what_is_too_short_to_be_a_secret():
    words = [
        "--env-kwargs",
        "size=9",
        "--env-kwargs=k=s3cret",
        "--env-kwargs",
        '{"db": {"pin": 4821, "n": 2}}',
    ]
    shared = shlex.split(public_command(words))
    assert shared[2:4] == ["size=9", "--env-kwargs=k=<hidden>"]
    assert as_env_kwargs(shared[-1:]) == {"db": {"pin": "<hidden>", "n": 2}}


@pytest.mark.parametrize(
    "options", ["--env-kwargs login=wrong-horse-battery", "--env-kwargs wrong-horse-battery"]
)
def test_errors_hold_no_secret(refuse, options):
    assert "horse" not in refuse(f"collect {CORRIDOR} {options} --save log.npz")


def test_gymnasiums_own_error_holds_no_secret(refuse):
    message = refuse("collect --env CartPole-v1 --env-kwargs api_key=sk-horse-1 --save log.npz")
    assert ("api_key" in message, "horse" in message) == (True, False)
