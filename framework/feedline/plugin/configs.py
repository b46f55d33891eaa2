"""Where Hydra finds the configs of Feedline and of plugin packages."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

from hydra import compose as hydra_compose
from hydra import initialize_config_module
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf

from feedline.base.garbage import collecting_rarely
from feedline.config.overrides import GROUPS, STORED, chosen_group, config_errors, escaped, plain_override
from feedline.config.settings import default_config
from feedline.plugin.bare_steps import null_steps, refuse_bare_steps
from feedline.plugin.registry import registry
from feedline.plugin.search_path import refuse_hidden_files

CONFIG_MODULE, CONFIG_NAME = "feedline_conf", "feedline"
_HYDRA_LOCK = threading.Lock()


class FeedlineSearchPath(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for package in (CONFIG_MODULE, *registry().config_packages):
            search_path.append("feedline", f"pkg://{package}")


def install_configs() -> None:
    """Let Hydra find Feedline's configs and those of all plugins. Call it before your own `@hydra.main` function."""
    Plugins.instance().register(FeedlineSearchPath)
    store = ConfigStore.instance()
    store.store("feedline_defaults", default_config(), provider="feedline")
    for group in GROUPS:
        store.store("null", {}, group=group, package="_global_", provider="feedline")
    # A plugin needs no YAML file to be chosen as `padding=NAME`. A file of its name comes first.
    for group in ("format", "padding", "sampler", "model"):
        for name in registry().plugins[group].keys() - config_files(group).keys():
            store.store(name, {"name": name}, group=group, provider="feedline")


def config_files(group: str) -> dict[str, Traversable]:
    """The installed YAML files of a config group, by name. As in Hydra, the first package to have a name keeps it."""
    folders = [resources.files(package) / group for package in (CONFIG_MODULE, *registry().config_packages)]
    files = [file for folder in reversed(folders) if folder.is_dir() for file in folder.iterdir()]
    named = {file.name.removesuffix(".yaml"): file for file in files if file.name.endswith(".yaml")}
    return {name: named[name] for name in sorted(named)}


def stored_experiment(config: Mapping[str, Any], overrides: Sequence[str]) -> str:
    """The name of an experiment that holds a whole config, apart from the groups that `overrides` choose anew."""
    chosen = {chosen_group(override) for override in overrides}
    node = {key: _as_text(value) for key, value in config.items() if key not in chosen}
    # A resumed run may repeat a deletion that its config already lacks, which Hydra would refuse.
    for path in (override[1:].split(".") for override in overrides if override.startswith("~") and "=" not in override):
        if path[0] not in chosen and isinstance(parent := functools.reduce(_child, path[:-1], node), dict):
            parent.setdefault(path[-1], {})
    ConfigStore.instance().store(STORED, node, group="experiment", package="_global_", provider="feedline")
    return STORED


def _child(node: Any, key: str) -> Any:
    return node.get(key) if isinstance(node, dict) else None


def _as_text(value: Any) -> Any:
    """A stored config is resolved already, so what looks like an interpolation in it is none."""
    if isinstance(value, dict):
        return {key: _as_text(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_as_text, value))
    return escaped(value) if isinstance(value, str) else value


@collecting_rarely()
def compose(experiment: str | None = None, overrides: Sequence[str] = ()) -> DictConfig:
    """The config of an experiment after Hydra overrides. It works inside a running Hydra app too."""
    install_configs()
    chosen = [] if experiment is None else [f"experiment={experiment}"]
    with _HYDRA_LOCK, _own_hydra(), config_errors():
        plain = [plain_override(override) for override in (*chosen, *overrides)]
        config = hydra_compose(CONFIG_NAME, plain)
        removed = set(null_steps(OmegaConf.to_container(config)))
        if removed or any("hydra.searchpath" in each for each in plain):
            hydra = hydra_compose(CONFIG_NAME, plain, return_hydra_config=True).hydra
            refuse_hidden_files(hydra)
            refuse_bare_steps(removed, hydra)
        return config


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
