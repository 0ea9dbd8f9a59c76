"""Tables in other tools' layouts. The truth is the run from which each was written."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gym_lstd
from gym_lstd import read_log
from gym_lstd.errors import GymLSTDError
from tests.data.tables import WRITERS, assert_same, frame, truth


@pytest.mark.parametrize("keys", [(), ("episode",), ("t",), ("episode", "t")])
@pytest.mark.parametrize("flags", [(), ("done",), ("terminated", "truncated"), ("done", "truncated")])
@pytest.mark.parametrize("following", [(), ("next_obs",)])
def test_any_marks_of_episodes_will_do(keys, flags, following):
    if keys or flags or following:
        assert_same(read_log(frame(*keys, *flags, *following)), next_known=bool(following))


@pytest.mark.parametrize(
    "hold",
    [
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.sort_values("t", kind="stable"),
        lambda table: table.set_index(["episode", "t"]),
        lambda table: table.rename(columns=lambda name: f" {name.upper()} "),
        lambda table: table.assign(next_obs=[row.round(4) for row in table.next_obs]),
        lambda table: table.assign(t=table.t * 5 + 100),
        lambda table: table.assign(t=np.arange(len(table))),
        lambda table: table.assign(t=pd.Timestamp("2024-01-01") + pd.to_timedelta(table.t, "h"))[::-1],
        lambda table: table.assign(done=np.where(table.done, "Yes", "No")),
        lambda table: table.to_dict("records"),
        lambda table: table.to_dict("list"),
        lambda table: {name: np.stack(column) for name, column in table.items()},
        lambda table: table.rename(columns={"obs": "s", "next_obs": "s'", "action": "a", "reward": "r"}),
        lambda table: table.rename(columns={"next_obs": "obs2"}),
        lambda table: [rows.drop(columns="episode") for _, rows in table.groupby("episode")],
        lambda table: [
            rows[["obs", "action", "reward", "next_obs"]].to_dict("list")
            for _, rows in table.groupby("episode")
        ],
        lambda table: table.drop(columns="t").groupby("episode").agg(list).to_dict("list"),
        lambda table: pl.from_pandas(table.assign(episode=table.episode.astype(str))).cast(
            {"episode": pl.Categorical}
        ),
        pa.Table.from_pandas,
        pl.from_pandas,
        lambda table: pl.from_pandas(table).lazy(),
    ],
)
def test_tables_as_users_hold_them(hold):
    assert_same(read_log(hold(frame("episode", "t", "done", "next_obs"))))


@pytest.mark.parametrize("name", WRITERS)
def test_files(tmp_path, name):
    WRITERS[name](frame("episode", "t", "done", "next_obs"), tmp_path / name)
    assert_same(read_log(tmp_path / name))


@pytest.mark.parametrize("keys", [("episode", "t"), ("episode",), ("t",), ()])
def test_a_folder_whose_files_each_count_from_zero(tmp_path, keys):
    for part, rows in frame("episode", "t").groupby(truth().episodes // (5 if keys else 1)):
        rows.assign(episode=rows.episode % 5)[["obs", "action", "reward", *keys]].to_csv(
            tmp_path / f"{part}.csv"
        )
    assert_same(read_log(tmp_path), next_known=False)
    assert_same(read_log(f"{tmp_path}/*.csv"), next_known=False)


@pytest.mark.parametrize("keys", [("episode", "t"), ("episode",), ("t",), ("done",), ()])
def test_a_last_row_that_holds_only_the_final_state(keys):
    table = frame("episode", "t", "done", "next_obs")
    finals = table[table.done].assign(obs=table.next_obs, t=table.t + 1, action=np.nan, reward=np.nan)
    table = pd.concat([table.assign(done=False), finals]).sort_values(["episode", "t"])
    assert_same(read_log(table[["obs", "action", "reward", *keys]]))


@pytest.mark.parametrize("keys", [("episode", "t"), ("episode",), ()])
@pytest.mark.parametrize("following", [(), ("next_obs",)])
def test_autoreset_rows_in_a_table(keys, following):
    table = frame("episode", "done", "next_obs")
    resets = table[table.done][:-1]
    resets = resets.assign(obs=resets.next_obs, next_obs=table.obs.shift(-1), reward=0.0, done=False)
    table = pd.concat([table, resets.assign(episode=resets.episode + 1)]).sort_index(kind="stable")
    table["t"] = table.groupby("episode").cumcount()
    log = read_log(table[["obs", "action", "reward", "done", *keys, *following]])
    assert_same(log, next_known=(np.arange(len(log)) < len(log) - 1) | bool(following))


def test_imitation_stable_baselines_and_d4rl(tmp_path):
    log, path = truth(), tmp_path / "log.npz"
    lasts = np.flatnonzero(~log.continues)
    seen = np.insert(log.observations, lasts + 1, log.next_observations[lasts], axis=0)
    np.savez(
        path,
        obs=seen,
        acts=log.actions,
        rews=log.rewards,
        indices=lasts[:-1] + 1,
        terminal=lasts >= 0,
        infos=[{}] * len(log),
    )
    assert_same(read_log(path))
    shared = {"actions": log.actions[:, None], "rewards": log.rewards}
    np.savez(path, obs=log.observations, episode_starts=log.starts, episode_returns=lasts, **shared)
    assert_same(read_log(path), next_known=False)
    flags = {"terminals": log.terminated, "timeouts": log.truncated, "infos/qpos": log.next_observations}
    assert_same(read_log({"observations": log.observations, **shared, **flags}), next_known=False)


def test_rllib_batches_and_their_pickles(tmp_path):
    table = frame("episode", "t", "done", "next_obs").rename(
        columns={"episode": "eps_id", "next_obs": "new_obs"}
    )
    batches = [json.loads(rows.to_json(orient="columns")) for _, rows in table.groupby(table.index // 100)]
    batches = [
        {"type": "SampleBatch"} | {key: list(cells.values()) for key, cells in b.items()} for b in batches
    ]
    (path := tmp_path / "out.json").write_text("\n".join(map(json.dumps, batches)))
    assert_same(read_log(path))
    packed = [batch | dict.fromkeys(["obs", "new_obs"], pickle.dumps(batch).hex()) for batch in batches]
    path.write_text("\n".join(map(json.dumps, packed)))
    with pytest.raises(GymLSTDError, match="Nothing in a log is unpickled"):
        read_log(path)


def test_a_pickled_frame_is_not_opened(tmp_path, orders):
    orders.to_pickle(tmp_path / "log.csv.pkl")
    with pytest.raises(GymLSTDError, match="no other log is unpickled"):
        read_log(tmp_path / "log.csv.pkl")
    orders.to_csv(tmp_path / "log.csv")
    assert len(read_log(tmp_path / "log.csv")) == len(orders)


def test_arrays_with_an_axis_for_environments():
    log = gym_lstd.collect("Pendulum-v1", None, 600, seed=0)
    arrays = {"obs": log.observations, "actions": log.actions, "rewards": log.rewards}
    by_episode = {name: array.reshape(3, 200, *array.shape[1:]) for name, array in arrays.items()}
    for source in (by_episode, {name: array.swapaxes(0, 1) for name, array in by_episode.items()}):
        assert (read_log(source).observations == log.observations).all()
        assert read_log(source).time_limit == 200


def test_an_operations_table(orders):
    log = read_log(orders.sample(frac=1, random_state=0))
    assert log.names == ("region=north", "region=south", "region=west", "stock")
    assert (log.n_episodes, log.time_limit, log.terminated.any()) == (60, 20, False)
    assert (log.extras["demand"] == orders.demand).all()
    assert "ignored demand" in " ".join(str(log).split())
    done = orders.assign(done=orders.day == 20)
    assert not read_log(done).terminated.any()
    assert read_log(done, terminated="done").terminated.sum() == 60
    assert read_log(orders.drop(columns=["store", "day"]), time_limit=20).n_episodes == 60
    assert read_log(orders.drop(columns="day")).n_episodes == 60
    assert read_log(orders.drop(columns=["store", "day"])).time_limit != 1


LEAKS = {
    "copy": lambda table: 3 * table.reward + 1,
    "noisy copy": lambda table: table.reward + np.random.default_rng(0).normal(0, 0.3, len(table)),
    "return": lambda table: table.groupby("store").reward.transform("sum"),
    "running total": lambda table: table.groupby("store").reward.cumsum(),
    "to go": lambda table: table.reward[::-1].groupby(table.store).cumsum(),
    "next state": lambda table: table.groupby("store").stock.shift(-1, fill_value=0),
    "shock": lambda table: table.demand,
    "sold": lambda table: np.minimum(table.demand, table.stock + table.action),
}


@pytest.mark.parametrize("leak", LEAKS)
@pytest.mark.parametrize("place", [2, 6])
def test_a_column_that_gives_away_the_outcome_is_not_observed(orders, leak, place):
    table = orders.drop(columns="demand")
    table.insert(place, "extra", LEAKS[leak](orders))
    assert read_log(table).names == ("region=north", "region=south", "region=west", "stock")
    assert read_log(table, observation=["stock", "extra"]).names == ("stock", "extra")


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "Taxi-v4"])
@pytest.mark.parametrize("state_first", [True, False])
def test_a_real_state_is_not_taken_for_a_leak(task, state_first):
    log = gym_lstd.collect(task, None, 2000, seed=0)
    seen = pd.DataFrame(log.observations.reshape(2000, -1)).add_prefix("sensor ")
    rest = pd.DataFrame({"episode": log.episodes, "action": log.actions.ravel(), "reward": log.rewards})
    assert read_log(pd.concat([seen, rest] if state_first else [rest, seen], axis=1)).names == tuple(seen)


def test_a_bandit_log():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"user_id": rng.integers(50, size=400), "age": rng.normal(size=400)})
    table = table.assign(arm=rng.choice(["mail", "None", "call"], 400), click=rng.random(400) < 0.3)
    log = read_log(table.assign(propensity=1 / 3, seconds=table.click * rng.random(400)))
    assert (log.names, log.action_labels, log.time_limit) == (("age",), ("None", "call", "mail"), 1)
    assert (log.starts & log.terminated).all()
    assert np.allclose(log.action_probabilities, 1 / 3)
    assert (np.array(log.action_labels)[log.actions] == table.arm).all()


@pytest.mark.parametrize("keys", [(), ("t",), ("global_step",), ("env_id",), ("env_id", "t")])
@pytest.mark.parametrize("following", [(), ("next_obs",)])
def test_environments_that_take_turns(keys, following):
    table = frame("episode", "t", "done", "next_obs")
    members = [
        rows[:250].assign(env_id=env, global_step=range(250))
        for env, rows in table.groupby(table.episode % 4)
    ]
    mixed = pd.concat(members).sort_values("global_step", kind="stable")
    log = read_log(mixed[["obs", "action", "reward", "done", *keys, *following]])
    assert np.array_equal(log.observations, np.stack(pd.concat(members).obs))
    assert np.array_equal(log.steps, pd.concat(members).t)
    assert log.time_limit == 25


def test_clocks_of_several_kinds(orders):
    expected = read_log(orders)
    dates = pd.Timestamp("2024-01-20") + pd.to_timedelta(orders.day, "D")
    for table in (
        orders.assign(date=dates, store=orders.index // 20 * 1.0),
        orders.assign(day=dates).sample(frac=1, random_state=0),
        orders.drop(columns="day").assign(date=dates.dt.strftime("%d/%m/%Y"))[::-1],
        orders.drop(columns=["store", "day"]).assign(time=orders.day * 0.02),
    ):
        assert_same(read_log(table), expected, next_known=False)
    by_month = orders.assign(day=dates.dt.day).rename(columns={"store": "episode"})
    assert (read_log(by_month).rewards == orders.reward).all()
    assert read_log(orders.assign(day=dates).drop(index=5)).steps[5] == 6


def test_lost_rows_keep_their_steps():
    kept = np.random.default_rng(0).random(len(truth())) > 0.05
    log = read_log(frame("episode", "t", "done")[kept])
    assert (log.steps == truth().steps[kept]).all()
    assert (log.endings == truth()[kept].endings).all()
    assert (log.next_known == log.continues).all()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Orders, by store\n\n" + text,
        lambda text: "Orders,,,,,,\nFrom,2024,,,,,\n" + text + ",,,,,,\n",
        lambda text: text.replace("\n", "\n\n  \n", 5),
        lambda text: text.replace(",", " , "),
    ],
)
def test_csv_as_people_save_it(tmp_path, orders, spoil):
    (tmp_path / "log.csv").write_bytes(spoil(orders.to_csv(index=False)).encode())
    assert_same(read_log(tmp_path / "log.csv"), read_log(orders), next_known=False)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.assign(stock=t.stock.mask(t.index == 7)), r"row 7 \(line 9\).*'stock' is empty"),
        (lambda t: t.assign(action=t.action.mask(t.index == 19)), r"row 19 .*'action' is empty"),
        (lambda t: t.assign(reward=t.reward.mask(t.index == 3, np.inf)), "row 3 .*'reward'"),
        (
            lambda t: t.assign(stock=t.stock.astype(str).mask(t.index == 5, "few")),
            "row 5 .*'stock' holds 'few'",
        ),
        (lambda t: pd.concat([t, t[4:5]]), r"row 1200 .*'day' has a duplicate step: 5 is also in row 4 "),
        (lambda t: t.drop(columns="reward"), "no column for the reward.*reward="),
        (lambda t: t.assign(reward="1,234"), "decimals or thousands"),
        (lambda t: t.assign(done=2), "row 0 .*'done' holds 2"),
        (lambda t: t.assign(propensity=0), "row 0 .*probability of 0"),
        (lambda t: t.rename(columns={"demand": "stock"}), "two columns called 'stock'"),
        (lambda t: t.assign(region=t.region.mask(t.index == 2, "North.")), "row 2 .*Spell them alike"),
        (lambda t: t[:0], "no rows"),
    ],
)
def test_faults_are_named(tmp_path, orders, spoil, message):
    spoil(orders).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(GymLSTDError, match=message):
        read_log(tmp_path / "log.csv")


@pytest.mark.parametrize("observation", [None, "user_*"])
def test_an_ignored_column_is_never_stored(observation, tmp_path):
    rng = np.random.default_rng(0)
    table = {
        "user_age": rng.normal(size=60),
        "user_email": [f"person{row % 3}@example.com" for row in range(60)],
        "action": rng.integers(2, size=60),
        "reward": rng.normal(size=60),
    }
    log = gym_lstd.read_log(table, observation=observation, ignore="*email", time_limit=1)
    assert log.names == ("user_age",)
    log.save(tmp_path / "log.csv")
    log.save(tmp_path / "log.npz")
    gym_lstd.evaluate(None, log).save(tmp_path / "result.npz")
    for path in tmp_path.iterdir():
        assert b"example.com" not in path.read_bytes().replace(b"\0", b"")
