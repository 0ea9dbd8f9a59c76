import zipfile
from pathlib import Path

import pytest

CORRIDOR = "--env corridor:Corridor-v0 --steps 100"


@pytest.mark.parametrize(
    "command",
    [
        f"collect corridor:broken {CORRIDOR} --save",
        f"evaluate corridor:broken {CORRIDOR} --save",
        f"evaluate corridor:broken {CORRIDOR} --report",
        "lspi --data missing.npz --gamma 0.9 --save",
        "train-go-prior --games 0",
    ],
)
def test_a_file_of_another_kind_is_refused_before_the_work(refuse, command):
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("data", "{}")
    Path("index.html").write_text("<!DOCTYPE html><p>Made with gym-lstd</p>")
    for name in ("model.zip", "index.html"):
        before = Path(name).read_bytes()
        assert "--force" in refuse(f"{command} {name}")
        assert Path(name).read_bytes() == before


def test_the_same_kind_and_an_empty_file_are_replaced_and_force_replaces_any(run, refuse):
    Path("out").touch()
    for _ in range(2):
        run(f"collect {CORRIDOR} --save out")
    command = f"evaluate corridor:forward {CORRIDOR} --gamma 0.5 --save out --report report.html"
    assert "out exists and is not a saved value function" in refuse(command)
    run(f"{command} --force")
    run(command)


def test_reproduce_spares_a_figure_that_is_not_its_own(run, refuse):
    command = "reproduce . --only figure_1 --quick --jobs 1"
    Path("figure_1.png").write_text("mine")
    assert "figure_1.png exists" in refuse(command)
    run(f"{command} --force")
    run(command)


@pytest.mark.parametrize("name", ["log.csv", "log.tsv.gz", "log.parquet"])
def test_collect_replaces_its_own_tables_and_no_others(run, refuse, name):
    pandas = pytest.importorskip("pandas")
    own = pandas.DataFrame({"episode": [0], "price": [2]})
    (own.to_parquet if name.endswith("parquet") else own.to_csv)(name, index=False)
    command = f"collect {CORRIDOR} --save {name}"
    assert "--force" in refuse(command)
    run(f"{command} --force")
    run(command)
