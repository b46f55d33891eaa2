"""Running a command as a Hydra application."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from feedline.app.main import COMMANDS
from feedline.app.no_code import refusing_code
from feedline.base.internals import any_help_text
from feedline.config.options import build_options
from feedline.config.overrides import config_errors, plain_override, to_plain
from feedline.errors import under_key
from feedline.plugin.configs import CONFIG_MODULE, CONFIG_NAME, install_configs
from feedline.plugin.files import load_files
from feedline.plugin.registry import registry
from feedline.plugin.search_path import refuse_hidden_files

Options = TypeVar("Options")
Task = Callable[[dict[str, Any]], int | float | None]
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


class _Status(Exception):
    """A job's exit status. A launcher may run the job in another process, from which only an exception comes back."""


def run(command: str, arguments: list[str], task: Task, folder: bool = False) -> int:
    """Call `task` with each composed config; `--multirun` gives several. With `folder`, each has a run folder.

    The task returns an exit status, or as a float the objective for Hydra's sweepers.
    """
    sweep = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & {argument.lstrip("+") for argument in arguments})
    flags, overrides = [], ["hydra/job_logging=none", "hydra/hydra_logging=none"]
    overrides.append(f"hydra.help.app_name=feedline {command}")
    overrides.append(f'hydra.help.header="feedline {command}: {COMMANDS[command][1]}"')
    overrides += ["hydra.output_subdir=null", *["hydra.run.dir=."] * (not folder)]
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if argument.startswith("-") or before in _FLAGS_WITH_VALUE or before in ("--info", "-i"):
            flags.append(argument)
        else:
            overrides.append(plain_override(argument, sweep))
    failures: list[Exception] = []
    files = registry().files

    @hydra.main(f"pkg://{CONFIG_MODULE}", CONFIG_NAME, version_base="1.3")
    def application(config: DictConfig) -> float | None:
        try:
            load_files(files)
            refuse_hidden_files(HydraConfig.get())
            result = task(to_plain(config))
            if isinstance(result, int) and result:
                raise _Status(result)
        except Exception as error:
            failures.append(error)
            if sweep:  # Hydra then adds which job failed
                raise
            return None
        return result

    install_configs()
    with _command_line([f"feedline {command}", *overrides, *flags]), config_errors(), refusing_code():
        try:
            application()
            if failures and not sweep:
                raise failures[0]
        except _Status as status:
            for error in (each for each in failures if not isinstance(each, _Status)):  # a later job's error says more
                raise error from None
            return status.args[0]
    return 0


@contextmanager
def _command_line(arguments: list[str]) -> Iterator[None]:
    """Hydra reads `sys.argv`, and prints errors itself unless a variable tells it to raise them."""
    before, unset = sys.argv, os.environ.get("HYDRA_FULL_ERROR") != "1"
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = arguments, "1"
    try:
        with any_help_text():
            yield
    finally:
        sys.argv = before
        if unset:
            del os.environ["HYDRA_FULL_ERROR"]


def command_options(cls: type[Options], config: dict[str, Any], key: str) -> Options:
    """A command's own options, from its node of the config."""
    with under_key(key):
        return build_options(cls, config.get(key) or {})
