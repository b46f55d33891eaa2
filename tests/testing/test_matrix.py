import re
from dataclasses import dataclass
from unittest import SkipTest
from xml.etree import ElementTree

import pytest
import tensorflow as tf

import feedline
from broken_plugins import augmentation, flipped, format_with, leaving, padding, target, thrown_off
from feedline.testing import cases

SMALL = ["image_size=[32,48]", "augment=null", "augment.resize={}"]
NARROW = {"paddings": [], "modes": ["train"], "renderers": ["opencv"]}


@dataclass(frozen=True)
class NeedsDepth(feedline.Augmentation):
    def __call__(self, example, rng):
        return example.set(near=example["depth"] < 1)


@dataclass(frozen=True)
class Unbox(feedline.Augmentation):
    def __call__(self, example, rng):
        return example.without("boxes")


@dataclass(frozen=True)
class LogBoxes(feedline.Target):
    def finish(self, features, labels):
        return features, labels | {"logs": tf.math.log(labels["boxes"])}


@pytest.fixture
def strangers(own_registry):
    for cls in (NeedsDepth, Unbox, LogBoxes):
        feedline.register(cls)


def names(case):
    return {placed.name for placed in case.placements or ()}


def test_a_refused_pair_hides_no_other_pair_of_its_case(strangers, monkeypatch):
    def attempt(case):
        config = case.config
        clash = "unbox" in config["augment"] and "log_boxes" in config["target"]
        return ("refused", "target.log_boxes: no boxes") if clash else ("passed", "")

    monkeypatch.setattr("feedline.testing.matrix.case.attempt", attempt)
    steps, targets = ["flip", "rotate", "scale_jitter", "unbox"], ["log_boxes", "normalize"]
    planned = cases("detection", SMALL, augmentations=steps, targets=targets, step_pairs=0, **NARROW)
    results = [result for case in planned for result in case.run()]
    assert [names(result.case) for result in results if result.verdict == "refused"] == [{"unbox", "log_boxes"}]
    passed = [names(result.case) for result in results if result.verdict == "passed"]
    unmet = [(step, target) for step in steps for target in targets if not any({step, target} <= p for p in passed)]
    assert unmet == [("unbox", "log_boxes")]
    # What has no part in the clash does not run again.
    assert sum("rotate" in each for each in passed) == sum("rotate" in names(case) for case in planned)


def test_a_target_that_uses_fields_up_comes_last_and_meets_no_other_such():
    chosen = {"augmentations": [], "targets": ["luminoth", "normalize", "od_api"], "finishes": ["host"], **NARROW}
    chains = [list(case.config["target"]) for case in cases("detection", SMALL, **chosen) if names(case)]
    assert sorted(chains) in ([["luminoth"], ["normalize", "od_api"]], [["normalize", "luminoth"], ["od_api"]])


def test_a_refusal_is_a_skip_with_its_reason(strangers):
    found = cases("detection", SMALL, augmentations=["needs_depth"], targets=[], **NARROW)
    (refused,) = [case for case in found if names(case)]
    with pytest.raises(SkipTest, match=r"augment\.needs_depth: unknown field 'depth'"):
        refused.check()


def test_must_pass_turns_a_refusal_into_a_failure(strangers):
    found = cases("detection", SMALL, augmentations=["needs_depth"], targets=[], must_pass=True, **NARROW)
    (refused,) = [case for case in found if names(case)]
    with pytest.raises(AssertionError, match=r"must pass, but is refused: augment\.needs_depth: unknown field"):
        refused.check()


def test_the_stored_list_allows_its_refusals_and_no_others(strangers, command, tmp_path, monkeypatch):
    def attempt(case):
        return ("refused", f"target.log_boxes: no boxes in {tmp_path}") if clash <= names(case) else ("passed", "")

    def run(*more):
        chosen = ["augmentations=[needs_depth,unbox,flip]", "targets=[log_boxes]", "paddings=[]", "modes=[train]"]
        return command(
            "matrix", *SMALL, *(f"matrix.{each}" for each in [*chosen, "workers=1", "expect=no.yaml", *more])
        )

    monkeypatch.setattr("feedline.testing.matrix.case.attempt", attempt)
    clash = {"unbox", "log_boxes"}
    status, output = run()
    assert status != 0 and "matrix.expect: cannot read no.yaml" in output and "matrix.update=true" in output
    assert run("update=true")[0] == 0
    assert (tmp_path / "no.yaml").read_text().splitlines()[1:] == [
        "version: 1",
        "refused:",
        "  config:",
        "  - augmentation.needs_depth",
        "  pairs:",
        "  - augmentation.unbox + target.log_boxes",
    ]
    assert run("seed=1", "renderers=[graph]")[0] == 0
    clash = {"flip", "log_boxes"}
    status, output = run()
    assert status == 1 and re.search(r"FAILED config-flip\+log_boxes.*\n  It must pass, but is refused", output)
    assert "take it off the list: pairs: augmentation.unbox + target.log_boxes" in output


@pytest.mark.parametrize(
    "text, problem",
    [
        ("version: 2\nrefusals: []", "it has version 2"),
        ("version: 1\nrefused: [a]", "refused: cannot be"),
        ("a: [", "line"),
    ],
)
def test_a_list_that_cannot_be_read_is_refused_before_any_work(tmp_path, text, problem):
    (tmp_path / "list.yaml").write_text(text)
    with pytest.raises(feedline.ConfigError, match=f"(?s)expect: cannot read .*list.yaml.*{problem}"):
        cases("detection", expect=tmp_path / "list.yaml")


BROKEN = {
    "if on a tensor": augmentation(lambda each: each if tf.size(each["boxes"]) > 4 else flipped(each)),
    "no return": augmentation(lambda each: None),
    "second box": augmentation(lambda each: each.set(second=each["boxes"][:1][1])),
    "padding without return": padding(lambda each, rng: None),
    "finish without return": target(lambda features, labels: None),
    "one box less": augmentation(lambda each: each.set(boxes=each["boxes"][1:])),
    "int32 boxes": augmentation(lambda each: each.set(boxes=tf.cast(each["boxes"], tf.int32))),
    "float image": augmentation(lambda each: each.set(image=tf.cast(each["image"], tf.float32))),
    "feature called record": augmentation(lambda each: each.set(record=feedline.Field(7, role="feature"))),
    "partner in padding": padding(lambda each, rng: each.partner(rng)),
    "keypoints left behind": augmentation(leaving(lambda name, _: name == "keypoints")),
    "all off the canvas": augmentation(thrown_off),
    "own kind left behind": format_with(lambda points, _: points),
}


@pytest.mark.parametrize("fault", [pytest.param(f, marks=[pytest.mark.slow] * (f != "no return")) for f in BROKEN])
def test_a_broken_plugin_fails_and_is_never_refused(own_registry, fault):
    plugin = feedline.register(BROKEN[fault])
    chosen = {**NARROW, "augmentations": [], "targets": [], "finishes": ["host"], f"{plugin.kind}s": ["broken"]}
    found = cases("detection", [*SMALL, "padding=null"] if plugin.kind == "format" else SMALL, **chosen)
    results = [result for case in found if names(case) or plugin.kind == "format" for result in case.run()]
    assert "refused" not in [result.verdict for result in results]
    assert results[0].verdict == "failed" and re.search(r"broken|padding: |format: ", results[0].reason)


@pytest.mark.slow
def test_a_step_may_be_excused_from_the_label_check(own_registry):
    feedline.register(BROKEN["keypoints left behind"])
    chosen = {**NARROW, "augmentations": ["broken"], "targets": [], "finishes": ["host"], "unchecked": ["broken"]}
    (case,) = [case for case in cases("detection", SMALL, **chosen) if names(case)]
    assert [result.verdict for result in case.run()] == ["passed"]


@pytest.mark.slow
def test_sources_are_a_dimension(own_registry):
    @feedline.register
    @dataclass(frozen=True)
    class Exotic(feedline.Source):
        def write_samples(self, folder, rows):
            import no_such_library  # noqa: F401

    chosen = {**NARROW, "augmentations": [], "targets": [], "sources": ["exotic", "python", "webdataset"]}
    results = [
        r for case in cases("classification", ["image_size=[16,24]"], **chosen) if case.source for r in case.run()
    ]
    assert {r.case.source: r.verdict for r in results} == {
        "exotic": "refused",
        "python": "passed",
        "webdataset": "passed",
    }
    assert "'no_such_library', which is not installed" in results[0].reason


def test_all_is_the_whole_product():
    chosen = {"augmentations": ["flip", "rotate", "resize"], "targets": ["normalize"], "paddings": ["fixed"]}
    found = [case for case in cases("detection", SMALL, combinations="all", **chosen) if names(case)]
    assert len(found) == len(set(map(str, found))) == 3 * 2 * 2 * 2


def test_a_wrong_name_is_refused():
    with pytest.raises(feedline.ConfigError, match=r"augmentations: unknown augmentation 'flop'\. Did you mean 'flip'"):
        cases(augmentations=["flop"])
    with pytest.raises(feedline.ConfigError, match=r"fields: 'waveform' cannot be tried\. Only a `Planar` kind"):
        cases(fields=["waveform"])


@pytest.mark.slow
def test_the_command_names_the_culprit_and_writes_junit(strangers, command, tmp_path):
    chosen = [
        "augmentations=[needs_depth]",
        "targets=[log_boxes]",
        "paddings=[]",
        "modes=[eval]",
        "renderers=[graph]",
        "finishes=[device]",
    ]
    status, output = command("matrix", *SMALL, *(f"matrix.{each}" for each in [*chosen, "workers=1"]))
    assert status == 1 and "FAILED config-log_boxes-eval-graph-device\n  'logs' holds NaN" in output
    assert "Cases: 1 passed, 1 refused, 1 failed" in output
    assert re.search(r"\n1 +unknown field 'depth' +needs_depth", output)
    suite = ElementTree.parse(tmp_path / "matrix.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "skipped", "failures")] == ["3", "1", "1"]
    assert "unknown field 'depth'" in suite.find("testcase/skipped").get("message")


@pytest.mark.slow
def test_a_step_joins_behind_the_one_that_decides_rows():
    found = cases("coco_pose", augmentations=["per_instance", "hue"], targets=[], finishes=["host"], **NARROW)
    (case,) = [case for case in found if names(case)]
    assert list(case.config["augment"])[:2] == ["per_instance", "hue"]
    assert [result.verdict for result in case.run()] == ["passed"]
