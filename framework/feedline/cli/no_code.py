"""Hydra calls the Python that a config names under its key `hydra`. Feedline's configs run no code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from omegaconf import DictConfig, ListConfig, OmegaConf

from feedline.errors import ConfigError

_BUILT = ("callbacks", "launcher", "sweeper", "job_logging", "hydra_logging")
_NAMES_CODE = ("_target_", "()", "class", "custom_search_space")
_INSTALLED = ("hydra.launcher._target_", "hydra.sweeper._target_")  # Hydra takes only its own plugins there
_HARMLESS = re.compile(r"(optuna\.samplers|logging|colorlog)\.[A-Z]\w+")


@contextmanager
def refusing_code() -> Iterator[None]:
    """Hydra has no hook between composing a config and acting on it, so this wraps its loader."""
    load = ConfigLoaderImpl.load_configuration

    def checked(*arguments: Any, **options: Any) -> DictConfig:
        config = load(*arguments, **options)
        for key in _BUILT:
            _refuse_code(config.hydra.get(key), f"hydra.{key}")
        return config

    ConfigLoaderImpl.load_configuration = checked  # type: ignore[method-assign]
    try:
        yield
    finally:
        ConfigLoaderImpl.load_configuration = load  # type: ignore[method-assign]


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
