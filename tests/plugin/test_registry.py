"""Finding plugins: through entry points, with faulty packages among them, and through `feedline.register`."""

import importlib
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import feedline
import support
from feedline.plugin.registry import registry

HEAD = "from dataclasses import dataclass\nimport feedline\n"
STEP = "@dataclass(frozen=True)\nclass {0}(feedline.Augmentation):\n    amount: int = 1\n"
HOOK = "@feedline.hookimpl\ndef feedline_augmentations():\n    return [{0}]\n"
FAULTS = {
    "import": ("import no_such_library", "failed to load: ModuleNotFoundError: No module named 'no_such_library'"),
    "syntax": ("def (", "failed to load: SyntaxError"),
    "exit": ("raise SystemExit('needs a licence')", "failed to load: SystemExit: needs a licence"),
    "raising hook": (HOOK.format("1 / 0"), "failed to load: ZeroDivisionError"),
    "hook argument": (HOOK.format("").replace("()", "(config)"), "failed to load: PluginValidationError"),
    "built-in name": (STEP.format("Flip") + HOOK.format("Flip"), "name 'flip' is taken by feedline"),
    "misspelt hook": (
        HOOK.format("").replace("augmentations", "augmentation"),
        "unknown hook 'feedline_augmentation'. Did you mean 'feedline_augmentations'",
    ),
    "no decorator": (HOOK.format("").partition("\n")[2], "lacks the decorator @feedline.hookimpl"),
    "no dataclass": (STEP.format("Bare").partition("\n")[2] + HOOK.format("Bare"), "lacks the decorator @dataclass"),
    "an instance": (STEP.format("Made") + HOOK.format("Made()"), "is not a subclass of feedline.Augmentation"),
    "wrong kind": (STEP.format("Odd") + HOOK.format("Odd").replace("augmentations", "targets"), "feedline.Target"),
    "option called kind": (
        STEP.format("Odd").replace("amount: int = 1", "kind: str = 'soft'") + HOOK.format("Odd"),
        "Odd has an option called `kind`",
    ),
    "option that recognition reads": (
        STEP.format("Odd").replace("Augmentation", "Importer").replace("amount: int = 1", "precedence: str = 'first'")
        + HOOK.format("Odd").replace("augmentations", "importers"),
        "Odd has an option called `precedence`",
    ),
    "name that is no text": (STEP.format("Odd") + "    name = None\n" + HOOK.format("Odd"), "must be text, not None"),
    "misspelt specname": (HOOK.format("").replace("impl", "impl(specname='steps')"), "unknown hook 'steps'"),
    "missing configs": (HOOK.format("'nowhere'").replace("augmentations", "configs"), "No module named 'nowhere'"),
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays packages out as an installer does, and returns the registry of a process that starts after that."""

    def lay_out(**sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(HEAD + source)
            info = tmp_path / f"{name}-1.0.dist-info"
            info.mkdir()
            (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            (info / "entry_points.txt").write_text(f"[feedline]\nplugins = {name}\n")  # one name for all
        monkeypatch.syspath_prepend(tmp_path)
        registry.cache_clear()
        return registry()

    yield lay_out
    registry.cache_clear()
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_package_is_named_and_takes_no_other_down(install, fault):
    source, message = FAULTS[fault]
    found = install(faulty=source, sound=STEP.format("Wobble") + HOOK.format("Wobble"))
    (problem,) = found.problems
    assert problem.startswith("Plugin package faulty: ") and message in problem
    assert found.packages[found.find("augmentation", "wobble")] == "sound"
    assert found.packages[found.find("augmentation", "flip")] == "feedline"


@pytest.mark.parametrize("option", ["name", "after", "rows"])
def test_an_option_that_clashes_only_within_its_plugin_is_named_and_the_plugin_stays(install, option):
    found = install(odd=STEP.format("Odd").replace("amount: int = 1", f"{option}: str = 'odd'") + HOOK.format("Odd"))
    (problem,) = found.problems
    assert problem.startswith(f"Plugin package odd: Odd has an option called `{option}`")
    assert found.packages[found.find("augmentation", "odd")] == "odd"


def test_pluggys_own_ways_to_mark_a_hook(install):
    renamed = "@feedline.hookimpl(specname='feedline_augmentations')\ndef steps():\n    return [Wobble]\n"
    optional = "@feedline.hookimpl(optionalhook=True)\ndef feedline_of_a_later_release():\n    return []\n"
    found = install(modern=STEP.format("Wobble") + renamed + optional)
    assert found.problems == [] and found.packages[found.find("augmentation", "wobble")] == "modern"


def test_a_repeated_name_names_both_packages_and_costs_only_that_plugin(install):
    both = STEP.format("Wobble") + STEP.format("Other") + HOOK.format("Wobble, Other")
    found = install(first=STEP.format("Wobble") + HOOK.format("Wobble"), second=both)
    assert found.problems[0].startswith("Plugin package second: the augmentation name 'wobble' is taken by first")
    assert found.packages[found.find("augmentation", "other")] == "second"


def test_a_config_that_needs_a_failed_package_says_so(install, command):
    install(faulty="import no_such_library")
    with pytest.raises(feedline.ConfigError, match=r"augment\.wobble: unknown.*faulty: failed.*no_such_library"):
        feedline.load("detection", ["augment.wobble={}"])
    registry.cache_clear()
    status, output = command("plugins")
    assert status == 0 and "Plugin package faulty" in output and "scale_jitter" in output


def test_the_configs_of_a_package_are_found_through_its_entry_point(install, tmp_path):
    (tmp_path / "their_conf" / "experiment").mkdir(parents=True)
    (tmp_path / "their_conf" / "__init__.py").touch()
    (tmp_path / "their_conf/experiment/theirs.yaml").write_text(
        "# @package _global_\ndefaults: [detection, _self_]\nbatch_size: 5\n"
    )
    importlib.invalidate_caches()
    install(sound=HOOK.format("'their_conf'").replace("augmentations", "configs"))
    config = feedline.compose("theirs")
    assert (config.batch_size, config.format.name) == (5, "od_api")


def cell(level):
    @feedline.register
    @dataclass(frozen=True)
    class PaintOver(feedline.Augmentation):
        def __call__(self, example, rng):
            return example.lookup(np.full(256, level))

    return PaintOver


def test_a_registered_class_runs_and_a_notebook_cell_can_run_again(own_registry, tmp_path):
    cell(1), cell(7)
    files = support.write_records(tmp_path / "a.tfrecord", support.numbered(4))
    pipe = support.small(files, "augment=null", "augment.resize={}", "augment.paint_over={}", "target=null")
    assert np.unique(support.rows(pipe, 1)["image"]).tolist() == [7]


def test_a_registered_policy_is_chosen_by_name_without_a_file(own_registry):
    feedline.register(type("Tight", (feedline.Padding,), {}))
    assert feedline.compose("detection", ["padding=tight"]).padding == {"name": "tight"}


def test_register_refuses_a_taken_name_and_other_classes(own_registry):
    with pytest.raises(feedline.ConfigError, match="'flip' is taken by feedline"):
        feedline.register(type("Flip", (feedline.Augmentation,), {}))
    with pytest.raises(feedline.ConfigError, match=r"not a subclass of one of feedline\.Source, "):
        feedline.register(dict)
