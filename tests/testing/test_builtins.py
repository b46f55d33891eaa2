"""Every built-in plugin passes the conformance kit."""

import pytest

import feedline.testing
from feedline.plugin.registry import registry

pytestmark = pytest.mark.slow

BUILT_IN = [cls for cls, package in registry().packages.items() if package == "feedline"]
NEVER_SKIPPED = {
    "importer": set(),
    "metric": set(),
    "model": set(),
    "sampler": {"gives_rows_that_exist", "depends_on_the_place_alone", "holds_no_python"},
    "source": {"recognizes_its_files", "epochs_and_resume"},
}
# Building pipelines takes seconds. The matrix builds every step, and the steps of one module share their ops.
IN_GRAPHS = {*(cls for cls in BUILT_IN if cls.kind != "augmentation"), *{c.__module__: c for c in BUILT_IN}.values()}
OPTIONS = {
    "mars_heatmaps": {"tolerance": 2.01},  # its centres are rounded to cells of 4 pixels
    "contiguous_classes": {"experiment": "detection"},  # their own experiments mix, which takes long to trace
    "one_hot": {"experiment": "detection"},
}


@pytest.mark.parametrize("plugin", BUILT_IN, ids=lambda cls: f"{cls.kind}-{cls.name}")
def test_conforms(plugin):
    passed = feedline.testing.check_plugin(plugin, graph=plugin in IN_GRAPHS, **OPTIONS.get(plugin.name, {}))
    assert "documented" in passed
    if plugin in IN_GRAPHS:
        assert NEVER_SKIPPED.get(plugin.kind, {"static_shapes", "graph_mode", "serialisable"}) <= set(passed)
