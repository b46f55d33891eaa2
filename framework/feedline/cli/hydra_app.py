"""Running a command as a Hydra application."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import hydra
from omegaconf import DictConfig

from feedline.cli import COMMANDS
from feedline.config.options import build_options
from feedline.config.overrides import config_errors, plain_override, to_plain
from feedline.errors import under_key
from feedline.plugin.configs import CONFIG_MODULE, CONFIG_NAME, install_configs

Options = TypeVar("Options")
_FLAGS_WITH_VALUE = {
    "--cfg",
    "-c",
    "--package",
    "-p",
    "--config-path",
    "-cp",
    "--config-name",
    "-cn",
    "--config-dir",
    "-cd",
}


def run(command: str, arguments: list[str], task: Callable[[dict[str, Any]], int | None], folder: bool = False) -> int:
    """Call `task` with each composed config; `--multirun` gives several. With `folder`, each has a run folder."""
    sweep = "-m" in arguments or "--multirun" in arguments
    flags, overrides = [], ["hydra/job_logging=none", "hydra/hydra_logging=none"]
    overrides.append(f"hydra.help.app_name=feedline {command}")
    overrides.append(f"hydra.help.header='feedline {command}: {COMMANDS[command][1]}'")
    if not folder:
        overrides += ["hydra.run.dir=.", "hydra.output_subdir=null"]
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if argument.startswith("-") or before in _FLAGS_WITH_VALUE or before in ("--info", "-i"):
            flags.append(argument)
        else:
            overrides.append(plain_override(argument, sweep))
    statuses, errors = [0], []

    @hydra.main(f"pkg://{CONFIG_MODULE}", CONFIG_NAME, version_base="1.3")
    def application(config: DictConfig) -> None:
        try:
            statuses.append(task(to_plain(config)) or 0)
        except Exception as error:
            if sweep:  # where Hydra says which job it was
                raise
            errors.append(error)

    install_configs()
    with _command_line([f"feedline {command}", *overrides, *flags]), config_errors():
        application()
        if errors:
            raise errors[0]
    return max(statuses)


@contextmanager
def _command_line(arguments: list[str]) -> Iterator[None]:
    """Hydra reads `sys.argv`, and prints errors itself unless a variable tells it to raise them."""
    before, unset = sys.argv, os.environ.get("HYDRA_FULL_ERROR") != "1"
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = arguments, "1"
    try:
        yield
    finally:
        sys.argv = before
        if unset:
            del os.environ["HYDRA_FULL_ERROR"]


def command_options(cls: type[Options], config: dict[str, Any], key: str) -> Options:
    """A command's own options, from its node of the config."""
    with under_key(key):
        return build_options(cls, config.get(key) or {})
