"""How overrides are read, and how a composed config becomes plain values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import GrammarParseError, InterpolationResolutionError, OmegaConfBaseException

from feedline.errors import ConfigError, unknown

GROUPS = ("experiment", "format", "augment", "target", "padding", "sampler", "model")
STORED = "_stored"
"""The experiment that stands for the config of a run folder."""
_MISREAD = (OverrideParseException, GrammarParseError, InterpolationResolutionError)
_QUOTE_IT = (
    "\nIf the value is plain text, such as a path, quote it for the shell and again for the config, and write `${` as "
    "`\\${`: 'data.files=\"{a}\"'."
)


class _Resolved(str):
    """Text from a resolved config. What looks like an interpolation in it is none, however often it is read again."""


yaml.SafeDumper.add_representer(_Resolved, yaml.SafeDumper.represent_str)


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
    if "/" in name or "@" in name or name == "hydra.searchpath":  # Hydra ignores `+hydra.searchpath`
        return override
    if chosen_group(override):
        # Hydra takes no null for a group, so there is an empty choice of that name.
        return f"{name}=" + re.sub(r"(?<![^,(\s])null(?![^,)\s])", "'null'", value)
    try:
        literal = OverridesParser.create().parse_override(override).is_sweep_override() and not sweep
    except (OverrideParseException, HydraException):
        literal = not value.startswith(("{", "'", '"')) and not (value.startswith("[") and value.endswith("]"))
    return f"++{name}={QuotedString(value, Quote.single).with_quotes() if literal else value}"


def chosen_group(override: str) -> str | None:
    """The config group that an override chooses from, if it does."""
    key, _, value = override.partition("=")
    return key.lstrip("+~") if key.lstrip("+~") in GROUPS and not value.startswith("{") else None


def to_plain(config: Mapping[str, Any] | DictConfig) -> dict[str, Any]:
    """Nested dicts and lists, with interpolations resolved."""
    if "experiment" in config:  # Hydra has put the file's keys under its group's name
        raise ConfigError("its file must have `# @package _global_` as the very first line.", "experiment")
    with config_errors():
        if not isinstance(config, DictConfig):
            given = _with_texts(dict(config), lambda text: escaped(text) if isinstance(text, _Resolved) else text)
            config = OmegaConf.create(given, flags={"allow_objects": True})
        plain = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        return _with_texts(plain, lambda text: _Resolved(text) if "${" in text else text)


def escaped(text: str) -> str:
    """What OmegaConf resolves to this very text."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _with_texts(node: Any, change: Callable[[str], str]) -> Any:
    if type(node) is dict:
        return {key: _with_texts(each, change) for key, each in node.items()}
    if type(node) in (list, tuple):
        return [_with_texts(each, change) for each in node]
    return change(node) if isinstance(node, str) else node


@contextmanager
def config_errors() -> Iterator[None]:
    """Turn the errors of Hydra, OmegaConf and YAML into ConfigError."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if group and error.options:
            raise ConfigError(unknown("config", name, set(error.options) - {"null", STORED}), group) from None
        raise ConfigError(str(error).split("\n\nConfig search path")[0]) from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = f": {error.__cause__}" if isinstance(error.__cause__, OmegaConfBaseException) else ""
        misread = any(isinstance(each, _MISREAD) for each in (error, error.__cause__))
        raise ConfigError(f"{error}{cause}{_QUOTE_IT if misread else ''}") from None
