import re
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

import gym_lstd

OUR_IDS = [spec.id for spec in gym.registry.values() if str(spec.entry_point).startswith("gym_lstd_envs")]


def test_importing_registers_the_environments_and_loads_nothing_heavy():
    code = "import sys, gymnasium; gymnasium.make('gym_lstd:TwoStateMDP-v0'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "gym_lstd" in loaded.split()
    assert not {"torch", "numba", "sklearn", "matplotlib", "gym_lstd.go"} & set(loaded.split())


@pytest.mark.parametrize("env_id", OUR_IDS)
def test_every_environment_passes_gymnasiums_checks(env_id):
    check_env(gym.make(env_id).unwrapped, skip_render_check=True)


@pytest.mark.parametrize(
    "module", ["", ".features", ".solvers", ".evaluation", ".control", ".search", ".report"]
)
def test_every_public_name_exists_and_is_on_the_api_page(module):
    package = import_module(f"{gym_lstd.__name__}{module}")
    words = set(re.findall(r"\w+", (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")))
    assert [name for name in package.__all__ if getattr(package, name) is None or name not in words] == []


def test_the_version_is_that_of_the_metadata():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    assert gym_lstd.__version__ == project["version"]


def test_every_name_of_the_api_pages_modules_can_be_imported():
    page, module = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8").split("## Modules")[1], None
    for first, names in re.findall(r"^\|(.*?)\|(.*?)\|", page.split("Names that")[0], re.MULTILINE)[2:]:
        module = import_module(f"gym_lstd.{first.strip(' `')}") if first.strip() else module
        assert [name for name in re.findall(r"`(\w+)`", names) if not hasattr(module, name)] == []
