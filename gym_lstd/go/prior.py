"""The sparse weights of the shape features, and their file."""

import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import FileFormatError, InvalidInputError
from gym_lstd.go.shapes import N_FEATURES

SHIPPED = Path(__file__).with_name("prior.npz")


@dataclass(frozen=True, eq=False)
class Prior:
    """A linear value of moves: the sum of `weights` over those of `features` that a move has."""

    features: IntArray
    weights: FloatArray

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz archive at exactly this path."""
        with open(path, "wb") as file:
            np.savez_compressed(
                file,
                n_go_features=N_FEATURES,
                features=self.features.astype(np.int32),
                weights=self.weights.astype(np.float32),
            )

    @staticmethod
    def load(path: str | os.PathLike[str] = SHIPPED) -> "Prior":
        """Read a file that `save` wrote; by default, the weights that ship."""
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
                features, weights = archive["features"], archive["weights"].astype(np.float64)
                if not (
                    archive["n_go_features"] == N_FEATURES
                    and features.dtype.kind == "i"
                    and features.shape == (len(weights),) == weights.shape
                    and ((features >= 0) & (features < N_FEATURES) & np.isfinite(weights)).all()
                ):
                    raise ValueError("its features are not those of this release")
        except OSError as error:
            raise InvalidInputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise FileFormatError(
                f"{path} is not a Go prior ({error}). Write one with `gym-lstd train-go-prior`."
            ) from error
        return Prior(features.astype(np.int64), weights)

    def __str__(self) -> str:
        return f"A Go prior with {len(self.features):,} non-zero weights"


PriorLike: TypeAlias = Prior | str | os.PathLike[str] | bool | None


def as_weights(prior: PriorLike) -> NDArray[np.float32]:
    """A weight for every feature from a `prior=` argument, or an empty array for no prior."""
    if prior is False or prior is None:
        return np.zeros(0, dtype=np.float32)
    if prior is True or isinstance(prior, str | os.PathLike):
        prior = Prior.load(SHIPPED if prior is True else prior)
    if not isinstance(prior, Prior):
        raise InvalidInputError(f"prior is {prior!r}. Pass True, False, a Prior or the path of one.")
    weights = np.zeros(N_FEATURES, dtype=np.float32)
    weights[prior.features] = prior.weights
    return weights
