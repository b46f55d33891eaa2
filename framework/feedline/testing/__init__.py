"""Tests for plugin authors and for owners of configs. Nothing here needs pytest to be imported."""

from feedline.testing.case import Case
from feedline.testing.conformance import Conformance, check_plugin
from feedline.testing.matrix import cases

__all__ = ["Case", "Conformance", "cases", "check_plugin"]
