"""The plugin host: which plugins exist, and from which package."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any, TypeVar

import pluggy

from feedline.base.garbage import collecting_rarely
from feedline.errors import ConfigError, unknown
from feedline.example.field import Field
from feedline.plugin.hooks import Hooks
from feedline.plugin.kinds import KINDS, Augmentation, Plugin, Target, snake_case

log = logging.getLogger("feedline")
Class = TypeVar("Class", bound=type[Plugin] | type[Field])
_HOOKS = [name for name in vars(Hooks) if name.startswith("feedline_")]
_READ_FROM_ALL = ("kind", "precedence", "recognizes", "recognizes_folder", "suffixes")  # even from unused plugins


class Registry:
    """A package that fails is noted in `problems`, and takes no other down."""

    def __init__(self) -> None:
        self.plugins: dict[str, dict[str, type[Plugin]]] = {kind: {} for kind in KINDS}
        self.packages: dict[type[Plugin], str] = {}
        self.fields: dict[str, type[Field]] = {}
        self.config_packages: list[str] = []
        self.problems: list[str] = []
        self.files: list[str] = []
        """Those that `--plugins` has loaded, which another process must load too."""

    def load(self, package: str, load_hooks: Callable[[], object]) -> None:
        """Ask one package's hooks for what it brings."""
        try:
            host = pluggy.PluginManager("feedline")
            host.add_hookspecs(Hooks)
            host.register(hooks := load_hooks())
            for name in dir(hooks):
                marks = host.parse_hookimpl_opts(hooks, name)
                if marks is None:
                    if name in _HOOKS:
                        self._report(package, f"{name} lacks the decorator @feedline.hookimpl.")
                elif (hook := marks.get("specname") or name) not in _HOOKS and not marks.get("optionalhook"):
                    self._report(package, unknown("hook", hook, _HOOKS))
            configs = [name for names in host.hook.feedline_configs() for name in names]
            self.config_packages += [importlib.import_module(name).__name__ for name in configs]
            offered = [
                (kind, list(each)) for kind in (*KINDS, "field") for each in getattr(host.hook, f"feedline_{kind}s")()
            ]
        except (Exception, SystemExit) as error:
            self._report(package, f"failed to load: {type(error).__name__}: {error}")
            return
        for kind, classes in offered:
            for cls in classes:
                try:
                    self.add(cls, package, [kind])
                except ConfigError as error:
                    self._report(package, str(error))

    def add(self, cls: Any, package: str, kinds: Sequence[str] = (*KINDS, "field")) -> None:
        if "field" in kinds and isinstance(cls, type) and issubclass(cls, Field):
            return self._add_field(cls)
        is_plugin = isinstance(cls, type) and issubclass(cls, Plugin)
        for option in _clashes(cls) if is_plugin else ():
            problem = f"{cls.__name__} has an option called `{option}`, which Feedline uses itself. Rename the option"
            if option in _READ_FROM_ALL and getattr(cls, option, None) not in kinds:
                raise ConfigError(f"{problem}.")
            if cls not in self.packages:  # only a warning, since the clash can harm no other plugin
                self._report(package, f"{problem}, or declare it a ClassVar if it is none.")
        if not (is_plugin and getattr(cls, "kind", None) in kinds):
            bases = ", ".join(f"feedline.{kind.title()}" for kind in kinds)
            raise ConfigError(f"{cls!r} is not a subclass of {'one of ' * (len(kinds) > 1)}{bases}.")
        if "__dataclass_fields__" not in vars(cls) and vars(cls).get("__annotations__"):
            raise ConfigError(f"{cls.__name__} lacks the decorator @dataclass(frozen=True).")
        if not (isinstance(cls.name, str) and cls.name):
            raise ConfigError(f"the `name` of {cls.__name__} must be text, not {cls.name!r}.")
        taken = self.plugins[cls.kind].get(cls.name)
        # A notebook cell that runs again defines its class anew.
        if taken and (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ConfigError(
                f"the {cls.kind} name {cls.name!r} is taken by {self.packages[taken]}. Give the class another `name`."
            )
        self.plugins[cls.kind][cls.name] = cls
        self.packages[cls] = package

    @contextmanager
    def including(self, cls: type[Plugin]) -> Iterator[None]:
        """Know a class for a while, whether or not a package brings it."""
        before = self.plugins, self.packages, self.problems
        self.plugins = {kind: dict(each) for kind, each in self.plugins.items()}
        self.packages, self.problems = dict(self.packages), list(self.problems)
        try:
            self.add(cls, self.packages.get(cls, cls.__module__))
            yield
        finally:
            self.plugins, self.packages, self.problems = before

    def find(self, kind: str, name: object) -> type[Plugin]:
        if not isinstance(name, str) or name not in self.plugins[kind]:
            hints = self.problems or ["For one in a file of your own, add `--plugins FILE`."] * (not self.files)
            raise ConfigError(" ".join([unknown(kind, name, self.plugins[kind]), *hints]))
        return self.plugins[kind][name]

    def _add_field(self, cls: type[Field]) -> None:
        name = vars(cls).get("kind") or snake_case(cls.__name__)
        if not isinstance(name, str):
            raise ConfigError(f"the `kind` of {cls.__name__} must be text, not {name!r}.")
        if "__dataclass_fields__" not in vars(cls) and vars(cls).get("__annotations__"):
            raise ConfigError(f"{cls.__name__} lacks the decorator @dataclass(frozen=True, eq=False).")
        taken = self.fields.get(name)
        if taken and (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ConfigError(f"the field kind {name!r} is taken by {taken.__module__}. Give the class another `kind`.")
        self.fields[name] = cls

    def _report(self, package: str, problem: str) -> None:
        self.problems.append(f"Plugin package {package}: {problem}")
        log.warning(self.problems[-1])


def _clashes(cls: Any) -> list[str]:
    """The options that hide an attribute of the plugin's kind, or that a config takes for a key of its own."""
    base = next((each for each in cls.__mro__ if Plugin in each.__bases__), Plugin)
    places = ("after", "before") if base in (Augmentation, Target) else ()
    taken = {"kind", "name", *places, *dir(base)} - {field.name for field in dataclasses.fields(base)}
    return [field.name for field in dataclasses.fields(cls) if field.name in taken]


@functools.cache
@collecting_rarely()
def registry() -> Registry:
    """The plugins of all installed packages. Feedline's own come first, so that no other can take their names."""
    found = Registry()
    points = [(point.dist.name if point.dist else point.name, point) for point in entry_points(group="feedline")]
    for package, point in sorted(points, key=lambda pair: (pair[0] != "feedline", pair[0], pair[1].name)):
        found.load(package, point.load)
    return found


def field_kinds() -> dict[str, type[Field]]:
    """The registered kinds of field, by name."""
    return dict(registry().fields)


def register(cls: Class) -> Class:
    """Make a plugin class, or a kind of field, known without packaging it. It also works as a decorator."""
    registry().add(cls, cls.__module__)
    return cls
