"""FUSE, feature selection by tree search, as a scikit-learn selector."""

import math
import warnings
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gym_lstd.checks import BoolArray, Matrix, Seed, as_count, as_gamma, as_generator
from gym_lstd.errors import InvalidInputError
from gym_lstd.features import Flatten
from gym_lstd.features.base import dense
from gym_lstd.search.budget import checked_budget, slices
from gym_lstd.search.rules import Rule, as_setting
from gym_lstd.search.subset_sample import (
    Sample,
    as_noise,
    as_our_errors,
    labelled_sample,
    normal_scores,
    require_row_count,
)
from gym_lstd.search.subset_search import Selection, SubsetSearch
from gym_lstd.search.td_targets import td_sample, td_targets
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

MAX_ITERATIONS = 5_000_000
MAX_CELLS = 500_000_000
_DEFAULT_ITERATIONS = 50_000
_TD_ROUNDS = (0.25, 0.25, 0.5)  # shares of the budget


class FUSE(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Select the features that matter, alone or only together (Gaudel and Sebag, 2010).

    UCT searches the subsets of features for the one that maximises the AUC of a k-nearest-neighbour vote.
    Only the order of the values in a column counts, so outliers and skew do not change the answer.

    Args:
        n_iterations: subsets to try. The default is 50,000, or as many as `seconds` allows.
        seconds: a limit on the time spent searching. The result then depends on the machine.
        n_features_to_select: keep this many features by `scores_` (FUSE-R). None keeps the shortest
            prefix of the most visited path (FUSE), or else of the ranking, that reaches the best AUC.
        n_neighbors: k in the vote.
        subsample: the rows on which each subset is judged, drawn equally from the classes.
        q: the random phase stops with probability 1 - q ** (features held).
        widening: None is the continuous heuristic: all features compete, on their mean reward mixed with
            RAVE. A number b, such as 0.25, is the discrete one: after T visits a node considers T ** b
            features, admitted by RAVE.
        exploration: UCB1-tuned's constant; by default 0.003 (continuous) or 0.1 (discrete).
        rave: the visits of an action at which its own mean and RAVE weigh the same (continuous).
        global_rave: the trials at which local and global RAVE weigh the same.
        progress: whether to show a bar; by default it appears after two seconds.

    Attributes:
        scores_: the RAVE ranking, corrected for the company in which each feature was tried: the AUC that it
            adds over a typical feature, or if more, what the default selection loses without it.
            A constant column gets -1.
        rave_: plain global RAVE, the mean reward of the subsets that held each feature; NaN if none did.
        path_: the most visited path, in order.
        auc_: the AUC of the default selection. It is optimistic, as the search saw the same rows.
        beats_chance_: false, with a warning, if the same search does about as well on shuffled rows. That
            second search doubles the time, and is made only if the first leaves it in doubt.
        n_iterations_: the iterations behind these results.
    """

    def __init__(
        self,
        n_iterations: int | None = None,
        *,
        seconds: float | None = None,
        n_features_to_select: int | None = None,
        n_neighbors: int = 5,
        subsample: int = 50,
        q: float = 0.98,
        widening: float | None = None,
        exploration: float | None = None,
        rave: float = 100.0,
        global_rave: float = 20.0,
        random_state: Seed | np.random.RandomState = None,
        progress: bool | None = None,
    ) -> None:
        self.n_iterations = n_iterations
        self.seconds = seconds
        self.n_features_to_select = n_features_to_select
        self.n_neighbors = n_neighbors
        self.subsample = subsample
        self.q = q
        self.widening = widening
        self.exploration = exploration
        self.rave = rave
        self.global_rave = global_rave
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: ArrayLike | Matrix, y: ArrayLike) -> Self:
        """Search for the features that predict `y`: classes or a quantity. Ctrl-C keeps what is found."""
        rng = self._generator()
        with as_our_errors():
            features, labels = validate_data(
                self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_min_samples=2
            )
            sample = labelled_sample(_dense(features), labels, self.n_neighbors, self.subsample, rng)
        self._compare_with_chance(self._search(sample, 1.0, rng), lambda: as_noise(sample, rng), rng)
        return self

    def transform(self, X: ArrayLike | Matrix) -> object:
        """The selected columns of `X`."""
        with as_our_errors():
            return super().transform(X)

    def fit_transitions(
        self, batch: Transitions, gamma: float, features: Callable[[Batch], Matrix] | None = None
    ) -> Self:
        """Search for the columns of `features(observations)` on which the logged policy's value depends.

        By default the columns are the observation's dimensions. The reward is how well neighbours rank
        temporal-difference targets. Each of three rounds bootstraps from a nearest-neighbour value on the
        features chosen in the one before.
        """
        if not isinstance(batch, Transitions):
            raise InvalidInputError(f"batch is a {type(batch).__name__}. Pass Transitions, as from collect.")
        gamma, rng = as_gamma(gamma), self._generator()
        features = Flatten(batch.observation_space) if features is None else features
        batch = batch if batch.has_target.all() else batch[batch.has_target]
        matrices = features(batch.observations), features(batch.next_observations)
        with as_our_errors():
            states, next_states = (
                _dense(validate_data(self, matrix, accept_sparse="csr", dtype=np.float64))
                for matrix in matrices
            )
        require_row_count(states)
        if len(states) != len(batch):
            raise InvalidInputError(
                f"features gave {len(states)} rows for {len(batch)} observations. Return one row for each."
            )
        columns, chosen = normal_scores(states), np.arange(0)
        for share in _TD_ROUNDS:
            targets = td_targets(batch, gamma, states[:, chosen], next_states[:, chosen], rng)
            if np.ptp(targets) <= 1e-12 * np.abs(targets).max():
                raise InvalidInputError(
                    "Every transition has the same target, so no feature can matter. "
                    "Collect data in which rewards differ or episodes end."
                )
            sample = td_sample(columns, targets, self.n_neighbors, self.subsample, rng)
            found = self._search(sample, share, rng)
            chosen = found.features

        def out_of_step() -> Sample:
            """Noise that drifts as slowly as the real features do."""
            shifted = np.roll(columns, len(targets) // 2, axis=1)
            return td_sample(shifted, targets, self.n_neighbors, self.subsample, rng)

        self._compare_with_chance(found, out_of_step, rng)
        return self

    def _search(self, sample: Sample, share: float, rng: np.random.Generator) -> Selection:
        self._count_to_select()
        search = self._new_search(sample, rng)
        n_iterations, seconds = self._budget(share)
        try:
            for n in slices(n_iterations, seconds, "selecting features", self.progress):
                search.advance(n)
        finally:
            if search.n_iterations:
                self.scores_, self.rave_, self.path_ = search.scores(), search.rave(), search.path()
                found = search.selection(self.scores_)
                # The search may always have tried two features together, and then one can get all the credit.
                self.scores_[found.features] = np.maximum(self.scores_[found.features], found.losses)
                self.n_iterations_, self._subset, self.auc_ = search.n_iterations, found.features, found.auc
                self.beats_chance_ = found.is_beyond_luck()
        return found

    def _compare_with_chance(
        self, found: Selection, noise: Callable[[], Sample], rng: np.random.Generator
    ) -> None:
        """Unless the answer is plain, search as long again where there is nothing to find."""
        if self.beats_chance_:
            return
        search = self._new_search(noise(), rng)
        for n in slices(self.n_iterations_, None, "comparing with chance", self.progress):
            search.advance(n)
        by_luck = search.selection(search.scores())
        self.beats_chance_ = found.beats(by_luck)
        if not self.beats_chance_:
            warnings.warn(
                f"The selected features are no better than chance: their AUC is {found.auc:.2f}, and the "
                f"same search reached {by_luck.auc:.2f} on shuffled rows. Get more rows, or a test set.",
                stacklevel=3,
            )

    def _new_search(self, sample: Sample, rng: np.random.Generator) -> SubsetSearch:
        return SubsetSearch(sample, self._rule(), as_setting(self.q, "q", below=1), rng)

    def _budget(self, share: float) -> tuple[int, float | None]:
        default = _DEFAULT_ITERATIONS if self.seconds is None else MAX_ITERATIONS
        n_iterations = default if self.n_iterations is None else self.n_iterations
        _, seconds = checked_budget(n_iterations, self.seconds)
        total = as_count(n_iterations, "n_iterations", maximum=MAX_ITERATIONS)
        return math.ceil(share * total), seconds and share * seconds

    def _rule(self) -> Rule:
        discrete = self.widening is not None
        exploration = (0.1 if discrete else 0.003) if self.exploration is None else self.exploration
        return Rule(
            exploration=as_setting(exploration, "exploration"),
            tuned=True,
            value_range=1.0,
            rave=0.0 if discrete else as_setting(self.rave, "rave"),
            rave_per_action=True,
            # Never quite zero, since that would stop the counting behind rave_.
            global_rave=max(as_setting(self.global_rave, "global_rave"), 1e-9),
            widening=as_setting(self.widening, "widening", below=1) if discrete else 0.0,
        )

    def _generator(self) -> np.random.Generator:
        if isinstance(self.random_state, np.random.RandomState):
            return as_generator(self.random_state.randint(2**31))
        return as_generator(self.random_state)

    def _count_to_select(self) -> int | None:
        count = self.n_features_to_select
        return None if count is None else as_count(count, "n_features_to_select")

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self, "scores_")
        count = self._count_to_select()
        kept = self._subset if count is None else np.argsort(-self.scores_, kind="stable")[:count]
        return np.isin(np.arange(len(self.scores_)), kept)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _dense(matrix: Matrix) -> Matrix:
    as_count(matrix.shape[0] * matrix.shape[1], "The number of rows times features", maximum=MAX_CELLS)
    return dense(matrix)
