"""A step with nothing after it, as in `rotate:`, is null to YAML. Only its file shows that no removal was meant."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from feedline.errors import ConfigError
from feedline.plugin.search_path import config_paths

_CHAINS = ("augment", "target", "steps", "metrics", "callbacks")


def null_steps(node: Any, name: str = "") -> Iterator[str]:
    """The keys of the steps that are null, anywhere in a plain config."""
    for key, value in node.items() if isinstance(node, dict) else ():
        yield from [key] if name in _CHAINS and value is None else null_steps(value, key)


def refuse_bare_steps(steps: Collection[str], hydra: Any = None) -> None:
    """For steps that are null. `hydra` is that node of a composed config; unset, the running app's, if there is one."""
    if not (steps and GlobalHydra.instance().is_initialized() and (hydra or HydraConfig.initialized())):
        return
    hydra = hydra or HydraConfig.get()
    overrides, loader = [*hydra.overrides.hydra, *hydra.overrides.task], GlobalHydra.instance().config_loader()
    for used in loader.compute_defaults_list(hydra.job.config_name, overrides, RunMode.RUN).defaults:
        for _, file in config_paths(used.config_path or "", hydra.runtime.config_sources)[:1]:
            for key in _bare_keys(yaml.compose(file.read_text("utf-8")), (used.package or "").rpartition(".")[2]):
                if (step := key.value) in steps:
                    raise ConfigError(
                        f"`{step}:` has nothing after it in {file}, line {key.start_mark.line + 1}. Write "
                        f"`{step}: {{}}` to use it with its defaults, or `{step}: null` to remove it."
                    )


def _bare_keys(node: yaml.Node | None, name: str) -> Iterator[yaml.Node]:
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if name in _CHAINS and value.tag.endswith(":null") and not value.value:
            yield key
        yield from _bare_keys(value, key.value)
