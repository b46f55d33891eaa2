"""`feedline new-plugin`."""

from __future__ import annotations

import argparse
import importlib.util
import keyword
import re
import shlex
from pathlib import Path

from feedline.base.terminal import printable
from feedline.errors import ConfigError
from feedline.plugin.configs import config_files

_TEMPLATE = Path(__file__).parent / "plugin_template"
_PLACEHOLDER, _SUFFIX = "PACKAGE", ".in"


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("feedline new-plugin", description="Start a package of plugins and configs.")
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--name", help="the package's import name (default: from the folder's name)")
    given = parser.parse_args(arguments)
    folder = given.folder
    if folder.exists() and (folder.is_file() or any(each.name != ".git" for each in folder.iterdir())):
        raise ConfigError(f"{folder} exists and is not an empty folder. Name a new one.")
    package = _package_name(given.name or folder.resolve().name)
    for source in _TEMPLATE.rglob(f"*{_SUFFIX}"):
        path = folder / str(source.relative_to(_TEMPLATE)).removesuffix(_SUFFIX).replace(_PLACEHOLDER, package)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source.read_text("utf-8").replace(_PLACEHOLDER, package), "utf-8")
    place = str(folder.resolve())
    steps = [
        ["pip", "install", "-e", f"{place}[test]"],
        ["pytest", place],
        ["feedline", "train", f"experiment={package}"],
    ]
    print(printable("\n  ".join([f"Wrote the package {package}. Next:", *map(shlex.join, steps)])))


def _package_name(wish: str) -> str:
    name = re.sub(r"[-_. ]+", "_", wish.lower()).strip("_")
    if not re.fullmatch("[a-z][a-z0-9_]*", name) or keyword.iskeyword(name) or name in ("null", "true", "false"):
        raise ConfigError(f"{wish!r} gives no name for a package. Pass one, as in `--name my_plugins`.")
    installed = importlib.util.find_spec(name)
    if installed and installed.origin:  # a bare folder, such as DIR itself, has no origin
        raise ConfigError(f"a module called {name!r} is installed already. Pass another `--name`.")
    if any(name in config_files(group) for group in ("experiment", "augment", "target")):
        raise ConfigError(f"a config called {name!r} is installed already. Pass another `--name`.")
    return name
