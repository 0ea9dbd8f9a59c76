"""The report as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.figure import Figure

import gym_lstd
from gym_lstd.features import Function
from gym_lstd.report import plot_checkpoints, sketch, write_report
from gym_lstd.solvers import RidgeLSTD
from gym_lstd.summary.wording import in_brief, in_words, to_precision

MARKUP = '<b id="injected">$\\x{$</b>"{{ 7 * 7 }}' + "w" * 150
WIDTHS = (360, 1200)

# The report allows no script, so a page around it does the measuring.
MEASURE = """<script>onload = () => {
  const seen = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, text = id => page.getElementById(id)?.innerText.trim();
    return [frame.title, {
      parts: Object.fromEntries([...page.querySelectorAll("[id]")].map(part => [part.id, text(part.id)])),
      headings: [...page.querySelectorAll("h2")].map(heading => heading.innerText),
      text: page.body.innerText,
      answerEnds: page.getElementById("answer").getBoundingClientRect().bottom,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      images: [...page.images].map(image => image.naturalWidth), injected: !!page.getElementById("injected"),
      outside: page.querySelectorAll("[src]:not([src^='data:']), [href], script").length,
    }];
  });
  document.body.innerText = JSON.stringify(Object.fromEntries(seen));
}</script>"""


class Descent(gym.Env):
    """It crashes after three steps if it starts with a first coordinate above 0.7."""

    observation_space, action_space = gym.spaces.Box(0, 1, (2,), np.float64), gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.age = self.np_random.random(2), 0
        return self.state.copy(), {}

    def step(self, action):
        self.age += 1
        crashed = self.age == 3 and self.state[0] > 0.7
        return self.state.copy(), -10.0 if crashed else 1.0, self.age == 3, False, {"is_success": not crashed}


def lean(damping, state):
    return int(state[2] + damping * state[3] > 0)


@pytest.fixture(scope="module")
def results():
    features = Function(np.asarray, [MARKUP, "b", "c", "d"])
    sound = gym_lstd.audit_critic(None, "CartPole-v1", 0.9, 1000, features=features, solver=RidgeLSTD())
    sound.value.settings["policy"] = MARKUP
    leftwards = gym_lstd.collect("FrozenLake-v1", lambda state: 0, 500, seed=0)
    uncovered = gym_lstd.estimate_value(lambda state: 2, leftwards, 0.9)
    crashes = {MARKUP: lambda episode: episode.rewards[-1] < 0}
    pilots = {f"runs/pilot_{place}_steps": partial(lean, 0.3 * place) for place in range(4)}
    with pytest.warns(UserWarning, match="failed"):
        ranking = gym_lstd.rank(
            pilots | {f"runs/{MARKUP}": lambda state: 7}, "CartPole-v1", 4000, events=crashes
        )
    return {
        "ranking": ranking,
        "crashing": gym_lstd.evaluate(None, Descent(), 1500, events=crashes, names=[MARKUP, "速さ"]),
        "plain": gym_lstd.evaluate(None, "FrozenLake-v1", 1500),
        "logged": gym_lstd.evaluate(
            lambda state: 2, gym_lstd.collect("FrozenLake-v1", None, 5000, seed=0), events=crashes
        ),
        "sound": sound,
        "uncovered": uncovered,
        "startless": replace(uncovered, start=None),
    }


@pytest.fixture(scope="module")
def seen(results, tmp_path_factory):
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    folder = tmp_path_factory.mktemp("reports")
    for name, result in results.items():
        write_report(result, folder / f"{name}.html", level=0.9, command=MARKUP)
    frames = [
        f'<iframe title="{name} {width}" src="{name}.html" width="{width}" height="640"></iframe>'
        for name in results
        for width in WIDTHS
    ]
    (folder / "all.html").write_text("<!DOCTYPE html>" + MEASURE + "".join(frames))
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [chromium, *flags.split(), *["--no-sandbox"] * as_root, f"--user-data-dir={folder / 'profile'}"]
    page = subprocess.check_output([*command, (folder / "all.html").as_uri()], text=True, timeout=120)
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", page, re.DOTALL)[1]))


def test_each_page_is_whole_fits_its_width_and_answers_on_the_first_screen(seen):
    assert len(seen) == 14
    for name, page in seen.items():
        assert (page["overflow"], page["outside"]) == (0, 0), name
        assert page["answerEnds"] < 640 or name == "sound 360", name  # its title is long
        assert all(page["images"]), name
        assert not re.search(r"\b(nan|inf|None)\b", page["text"]), name


def test_a_sound_value_shows_its_interval(seen, results):
    page, value = seen["sound 1200"], results["sound"].value
    level, *ends = map(float, re.findall(r"[\d.]+", page["parts"]["interval"]))
    assert (level, float(page["parts"]["value"]), *ends) == pytest.approx(
        (90, value.start_value, *value.interval(0.9)), abs=0.06
    )
    assert page["parts"]["verdict"].startswith("No warning signs")
    constant = f"{results['sound'].returns.std():.4g}"
    assert re.search(rf"constant.*{constant}", page["parts"]["audit"])


def test_an_evaluation_answers_four_questions_in_order(seen, results):
    page, result = seen["crashing 1200"], results["crashing"]
    parts = page["parts"]
    assert [heading.split()[0] for heading in page["headings"][:4]] == ["What", "How", "Where", "Can"]
    assert float(parts["value"]) == pytest.approx(result.mean_return.value, abs=0.05)
    assert f"in {(result.returns < 0).sum()} of {len(result.returns)} episodes" in parts["events"]
    assert f"not is_success\n{result.events[MARKUP].value:.0%}" in parts["events"]
    assert f"{MARKUP} is above 0.7" in parts["where"]
    assert parts["importance"].startswith(MARKUP)
    assert str(result.worst()[0].seed) in parts["worst"]
    assert "warning signs" not in parts["answer"]


def test_an_off_policy_page_gives_the_gain_and_the_method(seen, results):
    parts, result = seen["logged 360"]["parts"], results["logged"]
    assert in_words(result.gain, 0.9) in parts["gain"]
    assert result.method in parts["method"]
    assert all(name in parts["methods"] for name in result.alternatives)
    assert "worst" not in parts


def test_a_ranking_lists_every_policy_and_draws_the_curve(seen, results):
    page, ranking = seen["ranking 360"], results["ranking"]
    assert page["parts"]["best"] == ranking[0].name.removeprefix("runs/")
    assert all(in_brief(one.mean_return, 0.9) in page["parts"]["ranking"] for one in ranking[:4])
    assert f"{MARKUP}\nFailed." in page["parts"]["ranking"]
    assert len(page["images"]) == 1
    curve = plot_checkpoints(ranking, Figure().add_subplot()).lines[0].get_xydata()
    assert curve.tolist() == sorted([int(one.name[11]), one.mean_return.value] for one in ranking[:4])


def test_a_long_run_is_drawn_from_a_part_unless_its_value_is_at_hand(monkeypatch):
    monkeypatch.setattr(sketch, "_STEPS", 600)
    result = gym_lstd.evaluate(None, Descent(), 1500, horizon=3, names=["height", "noise"])
    part = sketch.value_to_draw(result)
    assert (part.settings["n_steps"], part.dependence()[0].name) == (600, "height")
    assert part([[0.2, 0.5], [0.95, 0.5]]) == pytest.approx([3, -8], abs=2.5)
    whole = result.value
    assert sketch.value_to_draw(result) is whole


def test_a_value_that_was_saved_with_a_secret_does_not_pass_it_on(results, tmp_path):
    value = results["uncovered"]
    for kwargs in ("{'key': 'horse-battery', 'size': 9}", "{'key': Client(horse)}"):
        write_report(replace(value, settings=value.settings | {"env_kwargs": kwargs}), tmp_path / "r.html")
        page = (tmp_path / "r.html").read_text("utf-8")
        assert ("hidden" in page, "horse" in page) == (True, False)


def test_doubtful_values_say_so(seen, results):
    page = seen["uncovered 360"]
    assert page["parts"]["verdict"].startswith("Do not trust")
    assert results["uncovered"].diagnostics.concerns[0] in page["parts"]["verdict"]
    assert page["parts"]["interval"].startswith("No interval")
    assert "Do not trust" in page["parts"]["answer"]
    assert seen["startless 360"]["parts"]["value"] == "Unknown"
    assert "start_states" in seen["startless 360"]["parts"]["verdict"]


def test_users_text_stays_text(seen):
    assert not any(page["injected"] for page in seen.values())
    assert seen["sound 1200"]["text"].count(MARKUP) == 2  # the title and the command


@pytest.mark.parametrize(
    ("value", "interval", "shown"),
    [
        (19.8312, (18.61, 21.04), ["19.8", "18.6", "21.0"]),
        (-12345.6, (-12900.0, -11800.0), ["-12,346", "-12,900", "-11,800"]),
        (0.00412, (-0.000001, 0.0082), ["0.0041", "0.0000", "0.0082"]),
        (100.0, (100 - 1e-7, 100 + 1e-7), ["100", "100", "100"]),
        (0.0, (0.0, 0.0), ["0", "0", "0"]),
        (3.14159, (-np.inf, np.inf), ["3.14"]),
    ],
)
def test_digits_follow_the_interval(value, interval, shown):
    assert to_precision(value, interval) == shown
