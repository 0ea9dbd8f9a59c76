"""Runs the experiments in parallel and writes their figures, table and numbers."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from gym_lstd.checks import as_count
from gym_lstd.errors import InvalidInputError
from gym_lstd.paper import figures
from gym_lstd.paper.runs import oracle_run, table_run, two_state_paths
from gym_lstd.progress import progress_bar, progress_setting

EXPERIMENTS = ("figure_1", "figure_2", "table_2", "figure_3")


@dataclass(frozen=True)
class Reproduction:
    """Every run's error as plain values, keyed by experiment; the files written; and a text to print."""

    results: dict[str, object] = field(repr=False)
    files: tuple[Path, ...]
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class _Sizes:
    n_noise: tuple[int, ...]
    alphas: tuple[float, ...]
    on_policy_runs: int
    off_policy_runs: int


_PAPER = _Sizes((800, 1000, 1200, 1400), (0, 0.1, 0.2, 0.3, 0.4, 0.5), 20, 50)
_QUICK = _Sizes((20, 40), (0, 0.25, 0.5), 2, 2)


def reproduce(
    output_folder: str | PathLike[str],
    *,
    n_jobs: int | None = -1,
    quick: bool = False,
    seed: int = 0,
    progress: bool | None = None,
    experiments: Sequence[str] = EXPERIMENTS,
) -> Reproduction:
    """Reproduce section 5 of Geist et al. (2012).

    Each experiment writes a PNG or a Markdown table, and its numbers as JSON, as soon as it ends.

    Args:
        n_jobs: joblib workers, by default one for each core. The results do not depend on it.
        quick: a few small runs, which show that everything works but cannot be compared with the paper.
        experiments: any of "figure_1", "figure_2", "table_2" and "figure_3".
    """
    names = [experiments] if isinstance(experiments, str) else list(dict.fromkeys(experiments))
    if not names or not set(names) <= set(EXPERIMENTS):
        raise InvalidInputError(f"experiments is {experiments!r}. Pass some of {', '.join(EXPERIMENTS)}.")
    runner = _Runner(_QUICK if quick else _PAPER, as_count(seed, "seed", minimum=0), n_jobs, progress)
    folder = Path(output_folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot make the folder {folder} ({error.strerror}). Pass another."
        ) from error

    results, files = {}, []
    text = "Quick run, with few features and runs: not comparable with the paper.\n\n" if quick else ""
    for name in names:
        results[name] = getattr(runner, name)()
        view = getattr(figures, name)(results[name])
        if isinstance(view, str):
            files.append(folder / f"{name}.md")
            files[-1].write_text(text + view, encoding="utf-8")
            text += view + "\n"
        else:
            files.append(folder / f"{name}.png")
            view.savefig(files[-1], dpi=100)
        files.append(folder / f"{name}.json")
        files[-1].write_text(json.dumps(results[name]), encoding="utf-8")
    return Reproduction(results, tuple(files), text + "\n".join(f"Wrote {file}" for file in files))


@dataclass(frozen=True)
class _Runner:
    """One method per experiment. A run's key is its seed, so Table 2 shares its data with Figure 2."""

    sizes: _Sizes
    seed: int
    n_jobs: int | None
    progress: bool | None

    def figure_1(self) -> dict[str, Any]:
        with progress_setting(False):
            return {"on-policy": two_state_paths([0, 1]), "off-policy": two_state_paths([0.5, 0.5])}

    def figure_2(self) -> list[dict[str, Any]]:
        settings = [(n_noise,) for n_noise in self.sizes.n_noise]
        errors = self._repeat("Figure 2", oracle_run, settings, self.sizes.on_policy_runs)
        return [{"n_noise": n, "errors": e} for n, e in zip(self.sizes.n_noise, errors, strict=True)]

    def table_2(self) -> dict[str, list[float]]:
        return self._repeat("Table 2", table_run, [self.sizes.n_noise[:1]], self.sizes.on_policy_runs)[0]

    def figure_3(self) -> list[dict[str, Any]]:
        settings = [(self.sizes.n_noise[0], alpha) for alpha in self.sizes.alphas]
        errors = self._repeat("Figure 3", oracle_run, settings, self.sizes.off_policy_runs)
        return [{"alpha": alpha, "errors": e} for alpha, e in zip(self.sizes.alphas, errors, strict=True)]

    def _repeat(
        self, title: str, run: Callable[..., dict[str, float]], settings: list[Any], n_runs: int
    ) -> list[dict[str, list[float]]]:
        """For each setting, each estimator's errors over the runs."""
        jobs = [
            delayed(_on_one_thread)(run, (self.seed, index, number), *setting)
            for index, setting in enumerate(settings)
            for number in range(n_runs)
        ]
        errors: list[dict[str, list[float]]] = [{} for _ in settings]
        with progress_bar(title, len(jobs), self.progress) as bar:
            for position, row in enumerate(Parallel(self.n_jobs, return_as="generator")(jobs)):
                for name, error in row.items():
                    errors[position // n_runs].setdefault(name, []).append(error)
                bar.update()
        return errors


def _on_one_thread(run: Callable[..., dict[str, float]], *arguments: Any) -> dict[str, float]:
    # The order of BLAS's sums, and so the last digits, would otherwise change with the number of workers.
    with threadpool_limits(1), progress_setting(False):
        return run(*arguments)
