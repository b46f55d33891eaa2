"""Every built-in plugin passes the conformance kit."""

import pytest

import feedline.testing
from feedline.plugin.registry import registry

pytestmark = pytest.mark.slow

BUILT_IN = [cls for cls, package in registry().packages.items() if package == "feedline"]
LOSSY = {"mars_heatmaps": {"tolerance": 2.01}}  # its centres are rounded to cells of 4 pixels


@pytest.mark.parametrize("plugin", BUILT_IN, ids=lambda cls: f"{cls.kind}-{cls.name}")
def test_conforms(plugin):
    passed = feedline.testing.check_plugin(plugin, **LOSSY.get(plugin.name, {}))
    assert "documented" in passed
    assert plugin.kind in ("importer", "model") or {"static_shapes", "graph_mode", "serialisable"} <= set(passed)
