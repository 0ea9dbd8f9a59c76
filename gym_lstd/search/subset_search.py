"""One run of FUSE on a sample, and what is read from it: a path, RAVE values and scores."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from gym_lstd.checks import FloatArray, IntArray, Matrix
from gym_lstd.search.rules import Rule
from gym_lstd.search.subset_game import MAX_CANDIDATES, most_visited_path, new_game, play
from gym_lstd.search.subset_reward import CHANCE, subset_reward
from gym_lstd.search.subset_sample import Sample
from gym_lstd.search.tree import new_tree, reserve

MAX_SUBSET = 256
_SHRINKAGE = 100.0  # a feature tried this many times keeps half of its measured gain
_JUDGING_ROWS = 2000
_MAX_RANKED = 64
_N_SIZES = 24
_NOISE = 0.75  # the variance of an AUC of votes on noise, times the rows; it measures about 0.5
_MARGIN = 5.0


class Selection(NamedTuple):
    """A subset, and how far luck may be behind its AUC.

    Attributes:
        log_rivals: the log of the number of subsets of its size.
        losses: how much of the AUC goes with each of the features.
        rows: the rows of two equal classes that would measure an AUC as closely.
    """

    features: IntArray
    auc: float
    log_rivals: float
    losses: FloatArray
    rows: float

    def is_beyond_luck(self) -> bool:
        """Whether no subset of this size would do as well on noise, by a union bound with room to spare."""
        return self.auc - CHANCE > math.sqrt(2 * (self.log_rivals + 5) * _NOISE / self.rows)

    def beats(self, on_noise: "Selection") -> bool:
        """Whether it goes further from that AUC towards 1 than two searches of noise differ."""
        return self.auc - on_noise.auc > _MARGIN * (1 - on_noise.auc) / math.sqrt(self.rows)


class SubsetSearch:
    """A search that can be advanced and read at any time. Constant columns take no part in it."""

    def __init__(self, sample: Sample, rule: Rule, q: float, rng: np.random.Generator) -> None:
        self._n_columns = len(sample.columns)
        self._varying = np.flatnonzero(sample.columns.any(axis=1)) if sample.columns.any() else np.arange(1)
        self._sample = sample._replace(columns=sample.columns[self._varying])
        self._rule, self._rng = rule, rng
        n_features = len(self._varying)
        self._max_size = min(n_features, MAX_SUBSET)
        self._game = new_game(n_features, q, rng)
        self._tree = new_tree(n_features + self._max_size + 1, self._max_size + 1)
        self._log: list[tuple[Matrix, FloatArray]] = []

    @property
    def n_iterations(self) -> int:
        return sum(len(rewards) for _, rewards in self._log)

    def advance(self, n: int) -> None:
        """Run `n` more iterations."""
        n_features = len(self._varying)
        self._tree = reserve(self._tree, n + 1, n_features + n * (min(n_features, MAX_CANDIDATES) + 1))
        subsets, rewards = np.full((n, self._max_size), -1, np.int32), np.empty(n)
        play(self._tree, self._rule, self._game, self._sample, self._rng, subsets, rewards)
        filled = subsets >= 0
        starts = np.cumulative_sum(filled.sum(axis=1), dtype=np.int32, include_initial=True)
        members = sparse.csr_array((np.ones(starts[-1], np.bool_), subsets[filled], starts), (n, n_features))
        self._log.append((members, rewards))

    def path(self) -> IntArray:
        """The most visited path."""
        return self._varying[most_visited_path(self._tree, self._game)]

    def selection(self, scores: FloatArray) -> Selection:
        """The shortest prefix, of the path or the ranking, whose AUC is within a standard error of the best.

        The path alone will not do: its last steps rest on few visits, and a short search cuts it short. A
        feature that merely stood on the way to the others is then dropped.
        """
        path = most_visited_path(self._tree, self._game)
        ranked = np.argsort(-scores[self._varying])[:_MAX_RANKED]
        sizes = np.unique(np.geomspace(1, len(ranked), _N_SIZES).round().astype(int))
        subsets = sorted([*(path[: i + 1] for i in range(len(path))), *(ranked[:n] for n in sizes)], key=len)
        n_rows = len(self._sample.groups)
        n_judged = min(n_rows, _JUDGING_ROWS, max(_JUDGING_ROWS**2 // n_rows, _JUDGING_ROWS // 4))
        sample, seed = self._sample._replace(subsample=n_judged), self._rng.integers(2**63)

        def auc_of(subset: IntArray) -> float:
            return subset_reward(sample, subset, np.random.default_rng(seed))

        aucs = np.array(list(map(auc_of, subsets)))
        error = np.sqrt(max(aucs.max() * (1 - aucs.max()), 0) / n_judged)
        best = int(np.argmax(aucs >= aucs.max() - error))
        kept, auc = subsets[best], aucs[best]
        for feature in subsets[best][::-1]:
            if len(kept) > 1 and (without := auc_of(kept[kept != feature])) >= auc:
                kept, auc = kept[kept != feature], without
        smallest = min(np.diff(sample.bounds).min(), n_judged / (len(sample.bounds) - 1))
        return Selection(
            self._varying[kept],
            auc=float(auc),
            log_rivals=math.log(math.comb(len(self._varying), len(subsets[best]))),
            losses=np.array([auc - auc_of(kept[kept != feature]) for feature in kept]),
            rows=2 * smallest * sample.targets.shape[1] / sample.copies,
        )

    def rave(self) -> FloatArray:
        """The mean reward of the subsets that held each feature; NaN if none did."""
        overall = self._tree.actions[0, : len(self._varying)]
        return self._spread(np.where(overall["rave_count"] > 0, overall["rave_value"], np.nan), np.nan)

    def scores(self) -> FloatArray:
        """RAVE corrected for company: the reward that each feature adds over a typical one.

        A plain mean credits a useless feature with the good ones beside which the tree tried it. Regressing
        the rewards on the subsets' members and size shares the credit out. For uniformly random subsets
        the two agree.
        """
        members = sparse.vstack([members for members, _ in self._log], dtype=np.float64)
        design = sparse.hstack([members, sparse.csr_array(members.sum(axis=1)[:, None])], format="csr")
        rewards = np.concatenate([rewards for _, rewards in self._log])
        gains = Ridge(_SHRINKAGE, solver="sparse_cg", tol=1e-6).fit(design, rewards).coef_[:-1]
        return self._spread(gains, -1.0)

    def _spread(self, values: FloatArray, fill: float) -> FloatArray:
        spread = np.full(self._n_columns, fill)
        spread[self._varying] = values
        return spread
