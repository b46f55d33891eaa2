"""Hydra calls the Python that a config names under its key `hydra`. Feedline's configs run no code."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf

from feedline.base.internals import checking_configs
from feedline.errors import ConfigError

_BUILT = ("callbacks", "launcher", "sweeper", "job_logging", "hydra_logging")
_NAMES_CODE = ("_target_", "()", "class", "custom_search_space")
_INSTALLED = ("hydra.launcher._target_", "hydra.sweeper._target_")  # Hydra takes only its own plugins there
_HARMLESS = re.compile(r"(optuna\.samplers|logging|colorlog)\.[A-Z]\w+")


def refusing_code() -> AbstractContextManager[None]:
    def check(config: DictConfig) -> None:
        for key in _BUILT:
            _refuse_code(config.hydra.get(key), f"hydra.{key}")

    return checking_configs(check)


def _refuse_code(node: Any, path: str) -> None:
    if not isinstance(node, DictConfig | ListConfig):
        return
    written: Any = OmegaConf.to_container(node)
    for key, value in written.items() if isinstance(written, dict) else enumerate(written):
        own = f"{path}.{key}"
        if key in _NAMES_CODE and value and own not in _INSTALLED and not _HARMLESS.fullmatch(str(value)):
            raise ConfigError(
                "names code, which a config may not run. Use it from a Hydra application of your own.", own
            )
        if isinstance(value, dict | list) or re.fullmatch(r"\$\{.*\}", str(value), re.DOTALL):
            _refuse_code(node[key], own)
