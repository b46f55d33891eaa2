"""Plugins in a Python file, as `--plugins FILE` names one."""

from __future__ import annotations

import importlib.util
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from feedline.base.cache import digest
from feedline.errors import ConfigError, PluginError
from feedline.example.field import Field
from feedline.plugin.hooks import plugins_in
from feedline.plugin.kinds import Plugin
from feedline.plugin.registry import registry


def load_files(paths: Iterable[str]) -> None:
    """Run each file once, and register the plugins and kinds of field that it defines or that its hooks offer."""
    for path in paths:
        file = Path(path).expanduser().resolve()
        if str(file) not in registry().files:
            _load(file, path)
            registry().files.append(str(file))


def _load(file: Path, shown: str) -> None:
    name = f"{file.stem.replace('.', '_')}_{digest(str(file))[:8]}"  # its own name may be that of a library
    spec = importlib.util.spec_from_file_location(name, file)
    if not (file.is_file() and spec and spec.loader):
        raise ConfigError(f"{shown} is no Python file.", "--plugins")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # for the modules beside it
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{shown}, line {lines[-1]}" if lines else shown
        raise PluginError(f"{place}: {type(error).__name__}: {error}", "--plugins") from error
    registry().load(shown, lambda: module)
    for cls in (*plugins_in(name, Plugin), *plugins_in(name, Field)):
        try:
            registry().add(cls, shown)
        except ConfigError as error:
            raise PluginError(f"{shown}: {error}", "--plugins") from None
