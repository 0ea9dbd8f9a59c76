"""A result as a small table: aligned text in a terminal, and HTML in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest

_CELL = 'style="text-align: left; vertical-align: top; padding: 0.2em 1em 0.2em 0.4em"'
# Notebooks typeset whatever lies between dollar signs, except within these classes.
_NO_FORMULAS = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True)
class Card:
    """A title, rows of cells under an optional header, and sentences to follow them. All is plain text."""

    title: str
    rows: Sequence[Sequence[str]] = ()
    header: Sequence[str] = ()
    notes: Sequence[str] = ()

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows) if row]
        # A row's last cell may run on, so that one long sentence does not widen its column.
        widths = [max(map(len, cells)) for cells in zip_longest(*(row[:-1] for row in rows), fillvalue="")]
        table = ["  ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in rows]
        body = [f"  {line}".rstrip() for line in (*table, *map(printable, self.notes))]
        return "\n".join([printable(self.title), *body])

    def html(self) -> str:
        rows = [("th", self.header), *(("td", row) for row in self.rows)]
        table = "".join(
            "<tr>" + "".join(f"<{tag} {_CELL}>{_as_html(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in rows
            if row
        )
        notes = "".join(f"<p>{_as_html(note)}</p>" for note in self.notes)
        title = f"<p><strong>{_as_html(self.title)}</strong></p>"
        return f'<div class="{_NO_FORMULAS}">{title}<table>{table}</table>{notes}</div>'


class Displayed:
    """Shows a result's `card` when it is printed or ends a notebook cell. A dataclass needs `repr=False`."""

    def card(self) -> Card:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.card().text()

    def _repr_html_(self) -> str:
        return self.card().html()


def printable(text: str) -> str:
    """Text with spaces for its control characters, which a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def _as_html(text: str) -> str:
    return escape(printable(text)).replace("$", "<span>$</span>")
