"""A long log is read in parts that hold whole episodes."""

import numpy as np
import pytest

from gym_lstd import Transitions, read_log
from gym_lstd.data import sources
from gym_lstd.data.readers import streaming
from gym_lstd.transitions import Ending
from tests.data.tables import WRITERS, assert_same, truth


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet"])
@pytest.mark.parametrize("shuffled", [True, False])
def test_a_stream_gives_whole_episodes_coded_alike(tmp_path, monkeypatch, orders, name, shuffled):
    monkeypatch.setattr(streaming, "PART_BYTES", 12_000)
    table = orders.assign(region=orders.region.mask(orders.store == "S59", "rare"), done=orders.day == 20)
    table.loc[1190, "action"] = 9
    table = table.sample(frac=1, random_state=0) if shuffled else table.drop(columns=["store", "day"])
    WRITERS[name](table.rename(columns={"store": "episode"}), tmp_path / name)
    whole, parts = read_log(tmp_path / name), list(read_log(tmp_path / name, stream=True))
    assert len(parts) > 2
    for part in parts:
        assert (part.names, part.action_space, part.time_limit) == (whole.names, whole.action_space, 20)
        assert len(part) == 20 * part.n_episodes
    returns = (
        np.sort(np.bincount(log.episodes, log.rewards)) for log in (Transitions.concatenate(parts), whole)
    )
    assert np.array_equal(*returns)


def test_a_long_log_in_memory_is_streamed_in_whole_episodes(monkeypatch):
    monkeypatch.setattr(sources, "_MOST_ROWS_AT_ONCE", 1000)
    monkeypatch.setattr(sources, "_FEWEST_STREAM_ROWS", 200)
    parts = list(sources.open_stream(truth()))
    assert len(parts) > 2
    assert all(part.starts[0] and part.endings[-1] != Ending.STOPPED for part in parts)
    assert_same(Transitions.concatenate(parts))
