"""Timing and tables shared by the benchmarks."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from threadpoolctl import threadpool_limits


def cpu_seconds(work, repeats=1):
    """The least CPU time of `repeats` calls of `work` on one thread, and its last result."""
    best = float("inf")
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.process_time()
            result = work()
            best = min(best, time.process_time() - start)
    return best, result


def cached(path, compute):
    """What `compute` gave when it was first asked for under this path."""
    if not path.exists():
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def in_earlier_release(source, function, calls):
    """What a benchmark's "module:function" gives for each tuple of arguments, with the checkout `source`."""
    code = "import json, pkgutil, sys; function = pkgutil.resolve_name(sys.argv[1]); "
    code += "print(json.dumps([function(*call) for call in json.loads(sys.argv[2])]))"
    with tempfile.TemporaryDirectory() as links:  # its packages, but these benchmarks
        for package in (source / "gym_lstd", source / "envs" / "gym_lstd_envs", Path(__file__).parent):
            Path(links, package.name).symlink_to(package.resolve())
        arguments = [sys.executable, "-P", "-c", code, function, json.dumps(calls)]
        printed = subprocess.check_output(arguments, env=os.environ | {"PYTHONPATH": links}, text=True)
    return json.loads(printed.splitlines()[-1])


def print_table(header, rows):
    """Print a Markdown table row by row, floats to three significant digits."""

    def line(cells):
        texts = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in cells)
        print("| " + " | ".join(texts) + " |", flush=True)

    line(header)
    line(["---"] * len(header))
    for row in rows:
        line(row)
    print()
