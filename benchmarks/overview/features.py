"""Feature maps."""

import gymnasium as gym
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.kernel_approximation import RBFSampler
from sklearn.preprocessing import PolynomialFeatures

from benchmarks.overview.shared import POLE, case, points
from benchmarks.sb3.bare_loop import bare_loop
from gym_lstd import features


@case("`RBF`, 600 bumps", "rows", (100, 20_000), "`exp` of SciPy's `cdist`")
def bumps(n):
    x, rbf = points(n), features.RBF(points(600))
    return lambda: rbf(x), lambda: np.exp(-cdist(x, rbf.centres, "sqeuclidean") / 2)


@case("`Polynomial`, degree 5", "rows", (100, 50_000), "scikit-learn")
def polynomial(n):
    x, ours, theirs = points(n), features.Polynomial(4, 5), PolynomialFeatures(5).fit(points(1))
    return lambda: ours(x), lambda: theirs.transform(x)


@case(
    "`RandomFourier`, 255 waves",
    "rows",
    (100, 20_000),
    "scikit-learn",
    features.RandomFourier.gaussian(4, 255),
)
@case(
    "`Fourier`, 255 waves",
    "rows",
    (100, 20_000),
    "scikit-learn's random waves",
    features.Fourier([-1] * 4, [1] * 4),
)
def waves(n, ours):
    x, theirs = points(n), RBFSampler(gamma=0.5, n_components=255).fit(points(1))
    return lambda: ours(x), lambda: theirs.transform(x)


@case("`TileCoding`, 8 tilings", "rows", (100, 100_000), "`ravel_multi_index` for each tiling")
def tiles(n):
    x, ours = points(n), features.TileCoding([-1] * 4, [1] * 4)
    return lambda: ours(x), lambda: [
        np.ravel_multi_index((4 * x.T + 4 + i / 8).astype(int), [9] * 4) for i in range(8)
    ]


@case("`FeatureObservation`, 100 bumps", "steps", (300, 5000), "`TransformObservation` with NumPy")
def wrapper(n):
    rbf = features.RBF(points(100))
    ours = features.FeatureObservation(gym.make(POLE), rbf)
    theirs = gym.wrappers.TransformObservation(
        gym.make(POLE), lambda x: np.exp(-((x - rbf.centres) ** 2).sum(1) / 2), None
    )
    return lambda: bare_loop(ours, lambda _: 0, n), lambda: bare_loop(theirs, lambda _: 0, n)
