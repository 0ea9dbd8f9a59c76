"""Timing and tables shared by the benchmarks."""

import pickle
import time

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
