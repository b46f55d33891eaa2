from dataclasses import dataclass
from unittest import SkipTest
from xml.etree import ElementTree

import pytest
import tensorflow as tf

import feedline
from feedline.testing import cases, matrix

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
    def attempt(config):
        clash = "unbox" in config["augment"] and "log_boxes" in config["target"]
        return ("refused", "target.log_boxes: no boxes") if clash else ("passed", "")

    monkeypatch.setattr(matrix, "_attempt", attempt)
    steps, targets = ["flip", "rotate", "scale_jitter", "unbox"], ["log_boxes", "normalize"]
    results = [
        r for case in cases("detection", SMALL, augmentations=steps, targets=targets, **NARROW) for r in case.run()
    ]
    assert [names(result.case) for result in results if result.verdict == "refused"] == [{"unbox", "log_boxes"}]
    passed = [names(result.case) for result in results if result.verdict == "passed"]
    unmet = [(step, target) for step in steps for target in targets if not any({step, target} <= p for p in passed)]
    assert unmet == [("unbox", "log_boxes")]


def test_a_refusal_is_a_skip_with_its_reason(strangers):
    found = cases("detection", SMALL, augmentations=["needs_depth"], targets=[], **NARROW)
    (refused,) = [case for case in found if names(case)]
    with pytest.raises(SkipTest, match=r"augment\.needs_depth: unknown field 'depth'"):
        refused.check()


def test_all_is_the_whole_product():
    chosen = {"augmentations": ["flip", "rotate", "resize"], "targets": ["normalize"], "paddings": ["fixed"]}
    found = [case for case in cases("detection", SMALL, combinations="all", **chosen) if names(case)]
    assert len(found) == len(set(map(str, found))) == 3 * 2 * 2


def test_a_wrong_name_is_refused():
    with pytest.raises(feedline.ConfigError, match=r"augmentations: unknown augmentation 'flop'\. Did you mean 'flip'"):
        cases(augmentations=["flop"])


def test_the_command_names_the_culprit_and_writes_junit(strangers, command, tmp_path):
    chosen = ["augmentations=[needs_depth]", "targets=[log_boxes]", "paddings=[]", "modes=[eval]", "renderers=[graph]"]
    status, output = command("matrix", *SMALL, *(f"matrix.{each}" for each in [*chosen, "workers=1"]))
    assert status == 1 and "FAILED config-log_boxes-eval-graph\n  'logs' holds NaN" in output
    assert "Cases: 1 passed, 1 refused, 1 failed" in output
    suite = ElementTree.parse(tmp_path / "matrix.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "skipped", "failures")] == ["3", "1", "1"]
    assert "unknown field 'depth'" in suite.find("testcase/skipped").get("message")


def test_a_step_joins_behind_the_one_that_decides_rows():
    found = cases("coco_pose", augmentations=["per_instance", "hue"], targets=[], **NARROW)
    (case,) = [case for case in found if names(case)]
    assert list(case.config["augment"])[:2] == ["per_instance", "hue"]
    assert [result.verdict for result in case.run()] == ["passed"]
