"""These names are promised to later releases. Adding one is a decision, and removing one breaks users."""

import ast
from pathlib import Path

import feedline
import feedline.testing
import feedline_plugins
from feedline.plugin.hooks import Hooks
from feedline.plugin.registry import registry

NAMES = """
Augmentation Boxes Boxes3D Camera Classes ConfigError Conversion Counts DataError Deferred Epoch Error Example
Field Format Fraction
Frames Image Importer Kernel Keypoints Length Masks Metric Model Padding Panels Pipeline Planar PluginError Points3D
Raster Record RecordError Rng Sampler Schema Size Source Steps StoredKey Survey Target Tensors Text Transform View
Waveform boxes_to_source build_plugin check compose derived field_kinds hookimpl install_configs keras load pad_or_clip
plugins_in points_to_source register serialize testing to_uint8 under_key unknown
"""
PIPELINE = """
dataset device draw element_spec element_specs example fields finish finished_specs input_fn locate position
preprocess resume rows
score settings shard state steps_per_epoch survey targets
"""
HOOKS = "augmentations configs fields formats importers metrics models paddings samplers sources targets"


def public(thing):
    return sorted(name for name in dir(thing) if not name.startswith("_"))


def test_the_package():
    assert public(feedline) == sorted(NAMES.split())
    assert all(hasattr(feedline, name) for name in NAMES.split())


def test_the_test_kit():
    assert feedline.testing.__all__ == ["Case", "Conformance", "cases", "check_plugin"]


def test_the_pipeline():
    assert public(feedline.Pipeline) == PIPELINE.split()


def test_the_hooks():
    assert public(Hooks) == [f"feedline_{name}" for name in HOOKS.split()]


def test_no_module_imports_a_plugin_of_another_folder():
    """Kinds of field are left out: they are the types that all plugins work on."""
    plugins = {(cls.__module__, cls.__name__) for kind in registry().plugins.values() for cls in kind.values()}
    root = Path(feedline_plugins.__file__).parent
    strays = [
        (str(path), each.name)
        for path in root.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom)
        for each in node.names
        if (node.module, each.name) in plugins and node.module.split(".")[1:-1] != [*path.relative_to(root).parts[:-1]]
    ]
    assert len(plugins) > 100 and not strays
