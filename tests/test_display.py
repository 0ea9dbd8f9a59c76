import io
import sys

import pytest

from gym_lstd.display import Card
from gym_lstd.progress import progress_bar


def test_a_card_aligns_its_columns():
    card = Card(
        "Title", [("a", "1", "x"), ("long", "a sentence that runs on")], ("name", "n", "z"), ["Note."]
    )
    assert card.text().splitlines() == [
        "Title",
        "  name  n  z",
        "  a     1  x",
        "  long  a sentence that runs on",
        "  Note.",
    ]


def test_users_text_stays_text():
    text = "<b>$x$\x1b[2J"
    card = Card(text, [(text,)], (text,), [text])
    assert card.html().count("&lt;b&gt;<span>$</span>x") == 4
    assert "\x1b" not in card.text()


@pytest.mark.parametrize(
    ("terminal", "show", "hidden"),
    [(False, None, True), (True, None, False), (False, True, False), (True, False, True)],
)
def test_progress_goes_only_to_a_terminal_unless_asked_for(monkeypatch, terminal, show, hidden):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with progress_bar("work", 1, show) as bar:
        assert bar.disable is hidden
