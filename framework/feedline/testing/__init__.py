"""Tests for plugin authors and for owners of configs. Nothing here needs pytest to be imported."""

from feedline.testing.kit.conformance import Conformance, check_plugin
from feedline.testing.matrix.case import Case
from feedline.testing.matrix.selection import cases

__all__ = ["Case", "Conformance", "cases", "check_plugin"]
