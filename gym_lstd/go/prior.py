"""What a player has learned, as sparse weights, and their file."""

import os
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import FileFormatError, InvalidInputError
from gym_lstd.go import shapes
from gym_lstd.go.playouts import features as playout_features

SHIPPED = Path(__file__).with_name("prior.npz")


@dataclass(frozen=True, eq=False)
class Prior:
    """A linear value of moves: the sum of `weights` over those of `features` that a move has.

    `playout_features` and `playout_weights` are the same for the moves of playouts. If they are empty, a
    player takes those that ship.
    """

    features: IntArray
    weights: FloatArray
    playout_features: IntArray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    playout_weights: FloatArray = field(default_factory=lambda: np.zeros(0))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz archive at exactly this path."""
        with open(path, "wb") as file:
            np.savez_compressed(
                file,
                n_go_features=shapes.N_FEATURES,
                features=self.features.astype(np.int32),
                weights=self.weights.astype(np.float32),
                playout_features=self.playout_features.astype(np.int32),
                playout_weights=self.playout_weights.astype(np.float32),
            )

    @staticmethod
    def load(path: str | os.PathLike[str] = SHIPPED) -> "Prior":
        """Read a file that `save` wrote; by default, the weights that ship."""
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
                # Features are only ever added at the end, so a file may know fewer than we do.
                moves = _read(archive, "", min(int(archive["n_go_features"]), shapes.N_FEATURES))
                if "playout_features" not in archive:
                    return Prior(*moves)
                return Prior(*moves, *_read(archive, "playout_", playout_features.N_FEATURES))
        except OSError as error:
            raise InvalidInputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise FileFormatError(
                f"{path} is not a Go prior ({error}). Write one with `gym-lstd train-go-prior`."
            ) from error

    def __str__(self) -> str:
        counts = (
            f"{len(self.features):,} weights for the search and {len(self.playout_features):,} for playouts"
        )
        return f"A Go prior with {counts}"

    def for_moves(self) -> NDArray[np.float32]:
        """A weight for every shape feature, and a zero for `shapes.UNUSED`."""
        weights = np.zeros(shapes.N_FEATURES + 1, dtype=np.float32)
        weights[self.features] = self.weights
        return weights

    def for_playouts(self) -> FloatArray:
        """A weight for every feature of playouts."""
        source = self if len(self.playout_features) else shipped()
        weights = np.zeros(playout_features.N_FEATURES)
        weights[source.playout_features] = source.playout_weights
        return weights


PriorLike: TypeAlias = Prior | str | os.PathLike[str] | bool | None


def _read(archive: np.lib.npyio.NpzFile, prefix: str, n_features: int) -> tuple[IntArray, FloatArray]:
    features, weights = archive[f"{prefix}features"], archive[f"{prefix}weights"].astype(np.float64)
    if not (
        features.dtype.kind == "i"
        and features.shape == (len(weights),) == weights.shape
        and ((features >= 0) & (features < n_features) & np.isfinite(weights)).all()
    ):
        raise ValueError("its features are not those of this release")
    return features.astype(np.int64), weights


@cache
def shipped() -> Prior:
    return Prior.load()


def as_prior(prior: PriorLike) -> Prior | None:
    """What a `prior=` argument names."""
    if prior is False or prior is None:
        return None
    if prior is True:
        return shipped()
    if isinstance(prior, str | os.PathLike):
        return Prior.load(prior)
    if not isinstance(prior, Prior):
        raise InvalidInputError(f"prior is {prior!r}. Pass True, False, a Prior or the path of one.")
    return prior
