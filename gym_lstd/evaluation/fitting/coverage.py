"""Whether the data holds the states and actions that a value rests on, judged by nearest neighbours."""

import numpy as np

from gym_lstd.checks import FloatArray, IntArray, Matrix, is_sparse
from gym_lstd.evaluation.fitting.sample import Sample
from gym_lstd.features import Flatten
from gym_lstd.features.actions import continuous_columns
from gym_lstd.features.base import dense

_ANCHORS = 3000
_PROBES = 300
_NEIGHBOURS = 60
_LEAST_REACH = 0.3  # in standard deviations


def _some(rows: IntArray, count: int, rng: np.random.Generator) -> IntArray:
    return rows if len(rows) <= count else rng.choice(rows, count, replace=False)


def _squared_distances(points: Matrix, anchors: Matrix) -> FloatArray:
    def norms(matrix: Matrix) -> FloatArray:
        return np.asarray((matrix.power(2) if is_sparse(matrix) else matrix**2).sum(axis=1))

    return np.asarray(norms(points)[:, np.newaxis] - 2 * dense(points @ anchors.T) + norms(anchors))


class Neighbourhoods:
    """Distances between states, given as rows of standardised coordinates."""

    def __init__(self, sample: Sample, points: Matrix, rng: np.random.Generator) -> None:
        self.sample, self.points, self.rng = sample, points, rng
        self.rows = np.arange(len(sample.batch))

    def _share_near(self, queries: Matrix, rows: IntArray, weights: FloatArray) -> float:
        """The weighted share of `queries` about as near to `rows` as those are to other episodes' rows."""
        anchors, probes = _some(rows, _ANCHORS, self.rng), _some(rows, _PROBES, self.rng)
        episodes = self.sample.batch.episodes
        gaps = _squared_distances(self.points[probes], self.points[anchors])
        apart = episodes[probes, np.newaxis] != episodes[anchors]
        nearest = np.where(apart if apart.any() else probes[:, np.newaxis] != anchors, gaps, np.inf).min(
            axis=1
        )
        reach = max(
            2**2 * np.quantile(nearest, 0.99, method="lower"), _LEAST_REACH**2 * self.points.shape[1] ** 0.5
        )
        asked = _some(np.arange(len(weights)), _PROBES, self.rng)
        near = _squared_distances(queries[asked], self.points[anchors]).min(axis=1) <= reach
        return float(np.average(near, weights=weights[asked] + 1e-300))

    def state_coverage(self, starts: Matrix | None) -> float:
        """The share of starts near the data, less the discounted share of episodes cut off at its edge."""
        batch = self.sample.batch
        covered = 1.0 if starts is None else self._share_near(starts, self.rows, np.ones(starts.shape[0]))
        before, last = batch.positions()
        cuts = np.flatnonzero(~batch.continues & ~batch.terminated)
        if not len(cuts) or not self.sample.has_trajectories:
            return covered
        left = self.sample.sum_behind((before == 0) * 1.0)[cuts] * self.sample.discounts[cuts]
        with_future = (last - self.rows >= np.median(before[cuts]) // 4) | batch.terminated[last]
        stranded = 1 - self._share_near(self.points[cuts], np.flatnonzero(with_future), left)
        return covered * (1 - stranded * float(left.sum()) / np.count_nonzero(before == 0))

    def action_coverage(self) -> float:
        """The share of the target's actions that the data tries in nearby states."""
        target, batch = self.sample.target, self.sample.batch
        if target is None or self.sample.own:
            return 1.0
        anchors, probes = _some(self.rows, _ANCHORS, self.rng), _some(self.rows, _PROBES, self.rng)
        gaps = _squared_distances(self.points[probes], self.points[anchors])
        count = min(_NEIGHBOURS, len(anchors))
        near = anchors[np.argpartition(gaps, count - 1, axis=1)[:, :count]]
        taken, continuous = Flatten(batch.action_space)(batch.actions), continuous_columns(batch.action_space)

        # A discrete action is covered where a neighbour took it although the target might have too.
        wanted = target.mean[probes][:, ~continuous]
        tried = ((taken * target.mean)[:, ~continuous][near] > 0).any(axis=1)
        share = 1 - (wanted * ~tried).sum(axis=1).clip(0, 1)
        # A continuous one is covered where the neighbours' offsets from the target's mean surround its own.
        offsets = (taken - target.mean)[:, continuous][near]
        drawn = (target.draw - target.mean)[probes][:, continuous]
        low, high = offsets.min(axis=1), offsets.max(axis=1)
        margin = 0.1 * (high - low) + 0.02 * taken[:, continuous].std(axis=0) + 1e-6
        return float(np.mean(share * ((low - margin <= drawn) & (drawn <= high + margin)).all(axis=1)))
