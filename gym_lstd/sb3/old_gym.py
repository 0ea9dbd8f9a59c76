"""Pickles that hold spaces of the old `gym` package, read with Gymnasium alone."""

import pickle
from typing import IO, Any

from gymnasium import spaces


class _Discarded:
    """Stands for the random generator of an old space, the only other part of `gym` that files hold."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


class Unpickler(pickle.Unpickler):
    """Gymnasium's spaces accept the saved state of their namesakes in `gym`."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
        self.met_gym = False

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("gym.spaces") and hasattr(spaces, name):
            self.met_gym = True
            return getattr(spaces, name)
        return _Discarded if module == "gym.utils.seeding" else super().find_class(module, name)

    def load(self) -> Any:
        loaded = super().load()
        if self.met_gym:
            for part in (loaded, *vars(loaded).values()):
                # Not isinstance, which a VecNormalize with no environment answers by recursing.
                if issubclass(type(part), spaces.Space):
                    part.seed(0)  # the old generators lack methods that Gymnasium calls
        return loaded
