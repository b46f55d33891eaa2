"""Every built-in plugin passes the conformance kit."""

import pytest

import feedline.testing
from feedline.plugin.registry import registry

pytestmark = pytest.mark.slow

BUILT_IN = [cls for cls, package in registry().packages.items() if package == "feedline"]
IN_PIPELINES = [cls for cls in BUILT_IN if cls.kind not in ("importer", "model")]
LOSSY = {"mars_heatmaps": {"tolerance": 2.01}}  # its centres are rounded to cells of 4 pixels


def label(cls):
    return f"{cls.kind}-{cls.name}"


@pytest.mark.parametrize(
    ("plugin", "graph"),
    [
        *(pytest.param(cls, False, id=f"{label(cls)}-eager") for cls in BUILT_IN),
        *(pytest.param(cls, True, id=f"{label(cls)}-graph", marks=pytest.mark.exhaustive) for cls in IN_PIPELINES),
    ],
)
def test_conforms(plugin, graph):
    assert feedline.testing.check_plugin(plugin, eager=not graph, graph=graph, **LOSSY.get(plugin.name, {}))
