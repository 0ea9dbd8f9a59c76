from pathlib import Path

import numpy as np
import pytest

from gym_lstd.cli.flags import with_flags


@pytest.fixture(autouse=True)
def shop(own_folder):
    """Sixty visits of five days. A day earns 1 if the offer suits the weather, and offers were random."""
    sunny, offer = np.random.default_rng(0).integers(2, size=(2, 300))
    rows = [
        f"{i // 5};{i % 5};{sunny[i]};{offer[i]};{int(sunny[i] == offer[i])},0;{sunny[i]}" for i in range(300)
    ]
    Path("shop.csv").write_text("\n".join(["visit;day;sunny;offer;takings;advice", *rows]))
    Path("shop_rules.py").write_text(
        "def suit(row): return row['sunny']\ndef never(row): return 1 - row['sunny']"
    )
    return (sunny == offer).mean() * 5


COLUMNS = "--column episode=visit --column step=day --column observation=sunny --column action=offer"
SHOP = f"--data shop.csv {COLUMNS} --column reward=takings --decimal ,"


@pytest.mark.parametrize("policy", ["shop_rules.py:suit", "advice"])
def test_the_gain_over_the_logger(ask, run, shop, policy):
    answer = ask(f"evaluate {policy} {SHOP}")
    assert answer["average"]["value"] == pytest.approx(shop)
    assert answer["mean_return"]["value"] == pytest.approx(5, abs=0.3)
    assert answer["gain"]["interval"][0] < 5 - shop < answer["gain"]["interval"][1]
    assert "better than the logging policy" in run(f"evaluate {policy} {SHOP}")


def test_a_log_too_large_to_hold_is_streamed_for_each_question(ask, shop, monkeypatch):
    monkeypatch.setattr("gym_lstd.data.readers.log._LARGE_BYTES", 0)
    answer = ask(f"evaluate {SHOP} --gamma 0.5 --horizon 1")
    assert answer["mean_return"]["value"] == pytest.approx(answer["start_value"], abs=0.05)
    assert answer["n_episodes"] == 60


def test_a_column_is_an_event_of_the_logger_alone(ask, refuse):
    assert ask(f"evaluate {SHOP} --event advice")["events"]["advice"]["value"] == pytest.approx(0.5, abs=0.15)
    assert "keys seen: advice" in refuse(f"evaluate {SHOP} --event advise")
    assert "under another policy" in refuse(f"evaluate shop_rules.py:suit {SHOP} --event advice")


def test_errors_name_options(refuse):
    assert "--column reward=NAME" in refuse(f"evaluate --data shop.csv {COLUMNS} --decimal ,")
    assert "one of episode," in refuse("evaluate --data shop.csv --column money=takings")


@pytest.mark.parametrize(
    ("advice", "reworded"),
    [
        ("pass episode= or time_limit=.", "pass --column episode=NAME or --time-limit."),
        ("Pass decimal=',' or decimal='.'.", "Pass --decimal ',' or --decimal '.'."),
        ("such as gamma=0.99.", "such as --gamma 0.99."),
        ("Pass horizon=, the number", "Pass --horizon, the number"),
        ("Make it with render_mode='rgb_array'", "Make it with render_mode='rgb_array'"),
    ],
)
def test_keywords_become_options(advice, reworded):
    assert with_flags(advice) == reworded


def test_rank_on_a_log(ask):
    best, worst = ask(f"rank shop_rules.py:never shop_rules.py:suit {SHOP}")["ranking"]
    assert (best["name"], worst["tied"]) == ("shop_rules.py:suit", False)
    assert worst["gain"]["interval"][1] < 0 < best["gain"]["interval"][0]
