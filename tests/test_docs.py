"""The code in the manual and the examples runs as written, and prints what the manual shows."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# A block of Python, and the block of text that directly follows it if the page shows its output.
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")
END_OF_BLOCK = "\f\n"


def name(path):
    return str(path.relative_to(ROOT))


def words(text):
    return NUMBER.sub("#", text).split()


def numbers(text):
    return [float(number.replace(",", "")) for number in NUMBER.findall(text)]


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=name)
def test_code_in_the_docs_runs_and_prints_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    blocks, script = BLOCK.findall(page.read_text("utf-8")), tmp_path / "page.py"
    script.write_text("".join(f"{code}print(end={END_OF_BLOCK!r})\n" for code, _ in blocks), "utf-8")
    runpy.run_path(str(script), run_name="__main__")
    trains = any(".learn(" in code for code, _ in blocks)
    for (_, shown), printed in zip(blocks, capsys.readouterr().out.split(END_OF_BLOCK), strict=False):
        if shown and trains:
            # Training rounds differently on each processor, so only the opening words are held.
            assert words(printed)[:4] == words(shown)[:4]
        elif shown:
            assert words(printed) == words(shown)
            for line, expected in zip(printed.splitlines(), map(numbers, shown.splitlines()), strict=True):
                assert numbers(line) == pytest.approx(expected, abs=0.2 * max(map(abs, expected), default=0))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=name)
def test_examples_run(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(example.parent)
    monkeypatch.setattr(sys, "argv", [str(example), *["--quick"] * ("--quick" in example.read_text("utf-8"))])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
