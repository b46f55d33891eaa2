"""Hydra: where configs are found, and how overrides are read."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

import yaml
from hydra import compose as hydra_compose
from hydra import initialize_config_module
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from feedline.config.settings import Settings
from feedline.errors import ConfigError, unknown
from feedline.plugin.registry import registry

CONFIG_MODULE, CONFIG_NAME = "feedline_conf", "feedline"
_GROUPS = ("experiment", "format", "augment", "target", "padding", "model")
_HYDRA_LOCK = threading.Lock()


class FeedlineSearchPath(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for package in (CONFIG_MODULE, *registry().config_packages):
            search_path.append("feedline", f"pkg://{package}")


def install_configs() -> None:
    """Let Hydra find Feedline's configs and those of all plugins. Call it before your own `@hydra.main` function."""
    Plugins.instance().register(FeedlineSearchPath)
    store = ConfigStore.instance()
    store.store("feedline_defaults", dataclasses.asdict(Settings()), provider="feedline")
    # A plugin needs no YAML file to be chosen as `padding=NAME`. A file of its name comes first.
    for group in ("format", "padding", "model"):
        for name in registry().plugins[group].keys() - config_files(group).keys():
            store.store(name, {"name": name}, group=group, provider="feedline")


def config_files(group: str) -> dict[str, Traversable]:
    """The installed YAML files of a config group, by name. As in Hydra, the first package to have a name keeps it."""
    folders = [resources.files(package) / group for package in (CONFIG_MODULE, *registry().config_packages)]
    files = [file for folder in reversed(folders) if folder.is_dir() for file in folder.iterdir()]
    named = {file.name.removesuffix(".yaml"): file for file in files if file.name.endswith(".yaml")}
    return {name: named[name] for name in sorted(named)}


def compose(experiment: str | None = None, overrides: Sequence[str] = ()) -> DictConfig:
    """The config of an experiment after Hydra overrides. It works inside a running Hydra app too."""
    install_configs()
    chosen = [] if experiment is None else [f"experiment={experiment}"]
    with _HYDRA_LOCK, _own_hydra(), config_errors():
        return hydra_compose(CONFIG_NAME, [plain_override(override) for override in (*chosen, *overrides)])


def plain_override(override: str, sweep: bool = False) -> str:
    """Make an override mean what it says.

    A key needs no `+` to be new, since Feedline checks keys itself, and a path needs no quotes.
    """
    key, equals, value = override.partition("=")
    if key.startswith("~"):
        return override
    if not equals:
        raise ConfigError(f"{override!r} is no override. Write `key=value`, with no space around the sign.")
    name = key.lstrip("+")
    if "/" in name or "@" in name or name == "hydra.searchpath":  # Hydra passes over that key with a `+`
        return override
    if name in _GROUPS and not value.startswith("{"):
        return f"~{name}" if value == "null" else f"{name}={value}"
    try:
        literal = OverridesParser.create().parse_override(override).is_sweep_override() and not sweep
    except (OverrideParseException, HydraException):
        literal = not value.startswith(("{", "'", '"')) and not (value.startswith("[") and value.endswith("]"))
    return f"++{name}={QuotedString(value, Quote.single).with_quotes() if literal else value}"


def to_plain(config: Mapping[str, Any] | DictConfig) -> dict[str, Any]:
    """Nested dicts and lists, with interpolations resolved."""
    if "experiment" in config:  # Hydra has put the file's keys under its group's name
        raise ConfigError("its file must have `# @package _global_` as the very first line.", "experiment")
    with config_errors():
        node = (
            config if isinstance(config, DictConfig) else OmegaConf.create(dict(config), flags={"allow_objects": True})
        )
        return OmegaConf.to_container(node, resolve=True, throw_on_missing=True)  # type: ignore[return-value]


@contextmanager
def config_errors() -> Iterator[None]:
    """Turn the errors of Hydra, OmegaConf and YAML into ConfigError."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if group and error.options:
            raise ConfigError(unknown("config", name, error.options), group) from None
        raise ConfigError(str(error).split("\n\nConfig search path")[0]) from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = f": {error.__cause__}" if isinstance(error.__cause__, OmegaConfBaseException) else ""
        raise ConfigError(f"{error}{cause}") from None


@contextmanager
def _own_hydra() -> Iterator[None]:
    running = GlobalHydra.instance()
    outer = running.hydra
    running.clear()
    try:
        with initialize_config_module(CONFIG_MODULE, version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = outer
