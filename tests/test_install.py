"""Feedline as a user gets it: installed into a new environment, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
PINS = ["--constraint", ROOT / "tools/constraints.txt"] if sys.version_info[:2] == (3, 11) else []
BRIEFLY = ["train.steps=2", "image_size=[64,64]", "batch_size=4", "data.demo_records=8"]

pytestmark = [pytest.mark.slow, pytest.mark.skipif(UV is None, reason="uv is not installed")]


class Environment:
    def __init__(self, folder):
        self.folder, self.programs = folder, folder / "venv/bin"
        self.run(UV, "venv", "--python", sys.executable, "venv")

    def run(self, program, *arguments):
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "PYTEST"))}
        variables |= {
            "PATH": f"{self.programs}{os.pathsep}{os.environ['PATH']}",
            "VIRTUAL_ENV": str(self.programs.parent),
        }
        done = subprocess.run(
            [program, *arguments], cwd=self.folder, env=variables, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    def install(self, *arguments):
        self.run(UV, "pip", "install", "--python", self.programs / "python", *PINS, *arguments)

    def train(self, name, *overrides):
        self.run(self.programs / "feedline", "train", *overrides, *BRIEFLY, f"hydra.run.dir={name}")
        assert json.loads((self.folder / name / "metrics.json").read_text())["loss"][0] > 0
        return (self.folder / name / "config.yaml").read_text()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree, so that what is tested need not be committed."""
    folder = tmp_path_factory.mktemp("repository")
    for part in ("framework", "plugins", "conf"):
        shutil.copytree(ROOT / part, folder / part)
    for part in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / part, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Snapshot"]):
        subprocess.run([*git, *step], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory, repository):
    environment = Environment(tmp_path_factory.mktemp("wheel"))
    environment.run(UV, "build", "--out-dir", "dist", repository)  # the wheel is built from the source archive
    environment.install(*(environment.folder / "dist").glob("*.whl"))
    yield environment
    shutil.rmtree(environment.folder / "venv")


def test_a_wheel_trains_and_is_typed(from_wheel):
    from_wheel.train("default")
    assert list(from_wheel.folder.glob("venv/lib/*/site-packages/feedline/py.typed"))


def test_a_git_url_installs_the_files_of_the_wheel(from_wheel, repository):
    from_wheel.install("--no-deps", "--target", "from_git", f"git+{repository.as_uri()}")
    folder = from_wheel.folder / "from_git"
    installed = {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
    with zipfile.ZipFile(*from_wheel.folder.glob("dist/*.whl")) as wheel:
        assert set(wheel.namelist()) <= installed


def test_the_scaffold_installs_passes_its_tests_is_listed_and_trains(from_wheel):
    feedline, plugins = from_wheel.programs / "feedline", ["records", "shear", "largest", "centres"]
    from_wheel.run(feedline, "new-plugin", "my-plugins")
    from_wheel.install("./my-plugins[test]")
    assert " passed" in from_wheel.run(from_wheel.programs / "pytest", "my-plugins")
    config = from_wheel.train("scaffold", "experiment=my_plugins")
    assert all(f"my_plugins_{name}" in config for name in plugins)

    from_wheel.install("--editable", "./my-plugins")
    experiments = from_wheel.folder / "my-plugins/src/my_plugins/conf/experiment"
    shutil.copy(experiments / "my_plugins.yaml", experiments / "added_later.yaml")
    listed = from_wheel.run(feedline, "plugins")
    assert all(f"my_plugins_{name}" in listed for name in [*plugins, "listing"]) and "added_later" in listed
