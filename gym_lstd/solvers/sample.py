"""How transitions become moments, fold by fold, for each shape of data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from gym_lstd.checks import BoolArray, FloatArray, as_count
from gym_lstd.solvers.moments import Moments, accumulate, total, with_rewards, with_swapped_successors
from gym_lstd.solvers.operators import ALL, Product
from gym_lstd.solvers.rows import Factors, Rows

MAX_FORMED_FEATURES = 6000  # past this a dense A is not formed, however many rows there are
SINGLE_PRECISION_ROWS = 200_000  # from here float32 is multiplied as it is; chunks average out the rounding
SMALL = 20_000  # entries of phi


@dataclass(frozen=True, eq=False)
class Sample:
    """Some folds of a set of transitions. A fold is a run of `rows.order`; a merged sample keeps no rows.

    Tall and sparse data is summed at once, by folds. Wide data is held as the two factors of A, and so is
    small data; their folds are summed only if someone asks.
    """

    rows: Rows | None
    runs: list[range]
    sums: Moments
    find_parts: Callable[[], list[Moments]]

    @cached_property
    def parts(self) -> list[Moments]:
        """The moments of each fold."""
        return self.find_parts()

    @classmethod
    def of_parts(cls, rows: Rows | None, runs: list[range], parts: list[Moments]) -> "Sample":
        return cls(rows, runs, total(parts), parts.copy)

    @classmethod
    def read(cls, rows: Rows, runs: list[range], intercept: bool, n_jobs: int | None) -> "Sample":
        n, shift = len(rows.rewards), _shift(rows, intercept)
        with np.errstate(all="ignore"):  # the caller finds NaN and infinity in the sums
            if _is_summed_at_once(rows):
                jobs = (delayed(accumulate)(rows, run, shift) for run in runs)
                return cls.of_parts(rows, runs, Parallel(n_jobs, prefer="threads")(jobs))
            find = partial(_moments_of_runs, rows.factors(range(n), shift, "F"), shift, _is_wide(rows))
            if sum(map(len, runs)) < n:
                return cls.of_parts(rows, runs, find(runs))
            return cls(rows, runs, find([range(n)])[0], partial(find, runs))

    @classmethod
    def merge(cls, samples: Iterable["Sample"]) -> "Sample":
        """Join fold k of each sample, holding one sample at a time."""
        parts: dict[int, Moments] = {}
        sizes: dict[int, int] = {}
        for sample in samples:
            for k, (part, run) in enumerate(zip(sample.parts, sample.runs, strict=True)):
                if isinstance(part.z_d, Product):
                    as_count(len(part.x), "The number of dense features to merge", 1, MAX_FORMED_FEATURES)
                    part = replace(part, z_d=part.z_d.block(ALL, ALL))
                parts[k] = total([parts[k], part]) if k in parts else part
                sizes[k] = sizes.get(k, 0) + len(run)
        return cls.of_parts(None, [range(size) for size in sizes.values()], list(parts.values()))

    def subset(self, folds: list[int]) -> "Sample":
        return Sample.of_parts(self.rows, [self.runs[k] for k in folds], [self.parts[k] for k in folds])

    def with_successors(self, old: Rows, new: Rows, intercept: bool, n_jobs: int | None) -> "Sample":
        """This sample with the successors and rewards of `new` in place of its own, `old`."""
        changed = _changed_rows(old, new)
        if changed is None:
            return Sample.read(new, self.runs, intercept, n_jobs)
        parts = []
        for run, part in zip(self.runs, self.parts, strict=True):
            index = old.order[run.start : run.stop]
            with np.errstate(all="ignore"):
                swapped = with_swapped_successors(part, old, new, index[changed[index]])
                parts.append(swapped if new.rewards is old.rewards else with_rewards(swapped, new, index))
        return Sample.of_parts(new, self.runs, parts)


def _is_wide(rows: Rows) -> bool:
    n, p = rows.phi.shape
    return bool(not sparse.issparse(rows.phi) and p > min(n, MAX_FORMED_FEATURES))


def _is_summed_at_once(rows: Rows) -> bool:
    return bool(sparse.issparse(rows.phi) or (rows.phi.size > SMALL and not _is_wide(rows)))


def _shift(rows: Rows, intercept: bool) -> FloatArray:
    """Roughly the mean of dense features, if an intercept can absorb it, in the precision to work in."""
    n, p = rows.phi.shape
    shift: FloatArray = np.zeros(p)
    if intercept and not sparse.issparse(rows.phi):
        with np.errstate(all="ignore"):
            shift = rows.phi[:: max(n // 16, 1)].mean(axis=0, dtype=np.float64)
    single = rows.phi.dtype == rows.next_phi.dtype == np.float32
    return (
        shift.astype(rows.phi.dtype)
        if single and n >= SINGLE_PRECISION_ROWS and not _is_wide(rows)
        else shift
    )


def _moments_of_runs(factors: Factors, shift: FloatArray, wide: bool, runs: list[range]) -> list[Moments]:
    parts, n = [], len(factors.rewards)
    for run in runs:
        some, mask = factors.take(run), np.repeat([0.0, 1.0, 0.0], [run.start, len(run), n - run.stop])
        parts.append(
            Moments.of(some, shift, Product(factors.z, factors.d, mask) if wide else some.z.T @ some.d)
        )
    return parts


def _changed_rows(old: Rows, new: Rows) -> BoolArray | None:
    """Which successors differ, if so few that to correct the sums is cheaper than to redo them."""
    if old.trace or sparse.issparse(new.phi) or not _is_summed_at_once(old):
        return None
    if np.may_share_memory(old.next_phi, new.next_phi):  # overwritten in place, so the old rows are gone
        return None
    changed: BoolArray = (old.next_phi != new.next_phi).any(axis=1)
    return changed if changed.mean() < 0.6 else None
