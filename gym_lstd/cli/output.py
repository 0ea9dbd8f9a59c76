"""What a command prints: its answer on standard output, and all else on standard error."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gym_lstd.cli.flags import with_flags
from gym_lstd.display import Card
from gym_lstd.partial import partial_of
from gym_lstd.redaction import without_secrets


@dataclass
class Answer:
    """The same answer as lines for people and as plain values for `--json`."""

    lines: list[str] = field(default_factory=list)
    values: dict[str, object] = field(default_factory=dict)

    def show(self, *cards: Card) -> None:
        for card in cards:
            self.lines += ["", card.text()] if self.lines else [card.text()]

    def write(self, files: Mapping[str, tuple[Path | None, Callable[[Path], object]]]) -> None:
        """Write each file that was asked for. One that fails does not hold back the others."""
        errors = []
        for key, (path, write) in files.items():
            if path:
                try:
                    write(path)
                except Exception as error:
                    errors.append(error)
                else:
                    self.wrote(key, path)
        if errors:
            raise errors[0]

    def wrote(self, key: str, paths: Path | Sequence[Path]) -> None:
        self.lines += [f"Wrote {path}" for path in ([paths] if isinstance(paths, Path) else paths)]
        self.values[key] = str(paths) if isinstance(paths, Path) else [str(path) for path in paths]


@contextmanager
def _output_diverted() -> Iterator[None]:
    """Send standard output to standard error, that of workers and compiled simulators included."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


@contextmanager
def answering(as_json: bool) -> Iterator[Answer]:
    """Print the answer that the block fills in, even if it then fails, as in saving a file.

    What users' own code prints meanwhile cannot get into it.
    """
    answer = Answer()
    try:
        with _output_diverted():
            yield answer
    finally:
        if answer.lines and as_json:
            # Infinity and NaN are not JSON, so they become null.
            strict = json.loads(json.dumps(answer.values), parse_constant=lambda _: None)
            print(json.dumps(strict, indent=2))
        elif answer.lines:
            print(with_flags("\n".join(answer.lines)))


@contextmanager
def salvaging(answer: Answer, present: Callable[[Any], object]) -> Iterator[None]:
    """If an error or Ctrl-C ends the block, `present` first prints and saves what had finished."""
    try:
        yield
    except BaseException as error:
        if (finished := partial_of(error)) is not None:
            answer.values["partial"] = True
            try:
                present(finished)
            except Exception as second:  # the first is the one to exit with
                print("error:", without_secrets(str(second)), file=sys.stderr)
        raise
