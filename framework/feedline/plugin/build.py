"""From config nodes to plugin instances."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import PlainValidator

from feedline.config.options import build_options
from feedline.errors import ConfigError, under_key, unknown
from feedline.plugin.bare_steps import refuse_bare_steps
from feedline.plugin.kinds import Augmentation, Plugin
from feedline.plugin.registry import registry

Kind = TypeVar("Kind", bound=Plugin)
_PLACES = ("after", "before")


def build_plugin(kind: type[Kind], node: object, default_name: str | None = None) -> Kind:
    """The plugin that `node` names, with the node's other keys as its options."""
    if isinstance(node, kind):
        return node
    if not isinstance(node, Mapping):
        article = "an" if kind.kind[0] in "aeiou" else "a"
        raise ConfigError(f"takes {article} {kind.kind}'s options by name, or `{{}}` for its defaults, not {node!r}.")
    options = dict(node)
    name = options.pop("name", default_name)
    if name is None:
        raise ConfigError(f"must be set. Choose from: {', '.join(sorted(registry().plugins[kind.kind]))}.", "name")
    return build_options(registry().find(kind.kind, name), options)  # type: ignore[return-value]


def build_chain(kind: type[Kind], node: object) -> dict[str, Kind]:
    """A chain's plugins by key, in order. `after` or `before` places a step, and null removes one."""
    if not isinstance(node, Mapping | None):
        raise ConfigError(f"takes steps by name, as in `{{first: {{}}, second: {{}}}}`, not {node!r}.")
    refuse_bare_steps([key for key, entry in (node or {}).items() if entry is None])
    entries = {str(key): entry for key, entry in (node or {}).items() if entry is not None}
    plugins: dict[str, Kind] = {}
    places: dict[str, tuple[str, str]] = {}
    for key, entry in entries.items():
        with under_key(key):
            if isinstance(entry, Mapping):
                entry = dict(entry)
                for side in _PLACES:
                    if (neighbour := entry.pop(side, None)) is not None:
                        if neighbour not in list(entries) or neighbour == key:
                            raise ConfigError(unknown("step", neighbour, set(entries) - {key}), side)
                        if places.setdefault(key, (side, neighbour))[0] != side:
                            raise ConfigError("takes `after` or `before`, not both.")
            plugins[key] = build_plugin(kind, entry, key)

    def around(key: str) -> list[str]:
        """The step with those placed next to it."""
        before, after = ([k for k in places if places[k] == (side, key)] for side in ("before", "after"))
        return [*(k for step in before for k in around(step)), key, *(k for step in after for k in around(step))]

    order = [placed for key in plugins if key not in places for placed in around(key)]
    if circle := sorted(set(plugins) - set(order)):
        raise ConfigError(f"the steps {', '.join(circle)} are placed after or before each other in a circle.")
    return {key: plugins[key] for key in order}


def _steps(node: Any) -> dict[str, Augmentation]:
    return build_chain(Augmentation, node)


Steps = Annotated[Mapping[str, Augmentation], PlainValidator(_steps)]
"""The type of an option that holds a chain of augmentations."""
