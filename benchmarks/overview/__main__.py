"""Every public feature, small and large, beside a baseline. Words given as arguments choose rows.

The clock is CPU time on one thread, child processes included. Each small case runs once before it is timed.
"""

import contextlib
import os
import resource
import sys
import tempfile
import time
import warnings
from importlib import import_module

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

from benchmarks.harness import print_table
from benchmarks.overview.shared import CASES

SUBJECTS = ("data", "features", "solvers", "evaluation", "control", "search", "output")
ENOUGH_SECONDS = 0.15


def clock():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def milliseconds(work):
    """The best of as many calls as fit in a moment."""
    times = []
    while sum(times) < ENOUGH_SECONDS and len(times) < 50:
        start = clock()
        work()
        times.append(clock() - start)
    return 1000 * min(times)


def measure(feature, unit, sizes, baseline, build):
    small, large = map(build, sizes)
    for work in small:
        work()
    cells = []
    for ours, theirs in (map(milliseconds, pair) for pair in (small, large)):
        cells.append(f"{float(f'{ours:.2g}'):g} ({float(f'{ours / theirs:.2g}'):g})")
    return feature, f"{sizes[0]:,}/{sizes[1]:,} {unit}", baseline, *cells


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # scikit-learn's, about convergence
    for subject in SUBJECTS:
        import_module(f"benchmarks.overview.{subject}")
    chosen = [case for case in CASES if any(word in case[0] for word in sys.argv[1:] or [""])]
    header = ["feature", "sizes", "baseline", "small", "large"]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print_table(header, (measure(*case) for case in chosen))
