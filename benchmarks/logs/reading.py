"""The CPU time of read_log on a million rows, beside that of the table libraries alone.

python -m benchmarks.logs.reading
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from benchmarks.harness import cpu_seconds, print_table
from benchmarks.logs.tables import make_table
from gym_lstd import read_log

CSV = (pyarrow.csv.write_csv, pyarrow.csv.read_csv, pd.read_csv)
PARQUET = (pyarrow.parquet.write_table, pyarrow.parquet.read_table, pd.read_parquet)
JSON = (
    lambda table, path: table.to_pandas().to_json(path, orient="records", lines=True),
    pyarrow.json.read_json,
    partial(pd.read_json, lines=True, engine="pyarrow"),
)


def rows(folder):
    table = make_table(1_000_000)
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    cases = {
        "CSV": ("log.csv", table, CSV),
        "CSV, shuffled": ("log.csv", shuffled, CSV),
        "JSON Lines": ("log.jsonl", table, JSON),
        "Parquet": ("log.parquet", table, PARQUET),
        "Parquet, shuffled": ("log.parquet", shuffled, PARQUET),
    }
    for label, (name, data, (write, *readers)) in cases.items():
        write(data, folder / name)
        ours, arrow, pandas = (
            cpu_seconds(partial(read, folder / name), 3)[0] for read in (read_log, *readers)
        )
        yield label, ours, ours / arrow, ours / pandas


if __name__ == "__main__":
    pa.set_cpu_count(1)
    with TemporaryDirectory() as folder:
        print_table(["file", "read_log, s", "times Arrow's", "times pandas'"], rows(Path(folder)))
