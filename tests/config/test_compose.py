"""Overrides mean what they say."""

import subprocess
import sys

import hydra
import pytest

import feedline
from feedline.config.overrides import to_plain
from feedline.plugin.build import build_chain


def composed(*overrides):
    return to_plain(feedline.compose("detection", overrides))


@pytest.mark.parametrize(
    ("overrides", "order"),
    [
        ([], "flip scale_jitter"),
        (["augment.rotate={}"], "flip scale_jitter rotate"),
        (["+augment.rotate.degrees=5"], "flip scale_jitter rotate"),
        (["augment.rotate.after=flip"], "flip rotate scale_jitter"),
        (["augment.rotate={before: flip}"], "rotate flip scale_jitter"),
        (["augment.again={name: flip, after: rotate}", "augment.rotate.after=flip"], "flip rotate again scale_jitter"),
        (["augment.flip.after=scale_jitter"], "scale_jitter flip"),
        (["~augment.flip"], "scale_jitter"),
        (["augment.flip=null"], "scale_jitter"),
        (["augment=null"], ""),
        (["augment=null", "augment.resize={}"], "resize"),
    ],
)
def test_chains(overrides, order):
    assert list(build_chain(feedline.Augmentation, composed(*overrides).get("augment"))) == order.split()


@pytest.mark.parametrize(
    "path",
    [
        "/data/my records/train-*.tfrecord",
        "/data/a,b/train.tfrecord",
        "/data/train-[0-4].tfrecord",
        "[old] set/train.tfrecord",
        "/data/copy (2)/train@8",
        "/data/lr=0.1/{a}.tfrecord",
        "/data/données/猫.tfrecord",
        "/data/it's/train.tfrecord",
        r"C:\data\train.tfrecord",
        "~/train#1.tfrecord",
    ],
)
def test_a_path_needs_no_quotes(path):
    assert composed(f"data.files={path}")["data"]["files"] == path


def test_lists_quotes_null_and_interpolation():
    config = composed("data.files=[a.tfrecord,'b, c']", "data.image_dir='x y'", "image_size=null", "seed=${batch_size}")
    assert (config["data"]["files"], config["data"]["image_dir"]) == (["a.tfrecord", "b, c"], "x y")
    assert (config["image_size"], config["seed"]) == (None, 16)


def test_choosing_a_group_replaces_its_options():
    assert "max_instances" not in composed("padding=buckets")["padding"]


def test_one_s_own_app_takes_groups_into_a_node_and_may_compose_inside(tmp_path):
    groups = "".join(f"- {each}\n" for each in ["feedline_defaults@input", "format@input.format: od_api", "_self_"])
    (tmp_path / "app.yaml").write_text(f"defaults:\n{groups}rate: 0.1\n")
    feedline.install_configs()
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert feedline.compose("detection").batch_size == 16
        config = hydra.compose("app", ["input.batch_size=2"])
    assert (config.rate, config.input.batch_size, config.input.format.name) == (0.1, 2, "od_api")


def test_one_s_own_folder(tmp_path):
    folder = tmp_path / "my conf"
    (folder / "experiment").mkdir(parents=True)
    (folder / "experiment/mine.yaml").write_text("# @package _global_\ndefaults: [detection, _self_]\nseed: 9\n")
    config = feedline.compose("mine", [f"hydra.searchpath=['file://{folder}']"])
    assert (config.seed, config.format.name) == (9, "od_api")


@pytest.mark.slow
def test_no_estimator_is_imported_until_one_is_asked_for():
    code = "import sys, feedline.app.commands.train; feedline.compose()"
    code += "; print('tensorflow_estimator.python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def own_experiment(folder, text):
    (folder / "experiment").mkdir()
    (folder / "experiment/base.yaml").write_text(f"# @package _global_\ndefaults: [detection, _self_]\n{text}\n")
    (folder / "experiment/mine.yaml").write_text("# @package _global_\ndefaults: [base, _self_]\n")
    return [f"hydra.searchpath=[{folder}]"]


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("augment:\n  rotate:", "rotate"),
        ("augment:\n  flip:", "flip"),
        ("target:\n  one_hot:", "one_hot"),
        ("train:\n  metrics: {coco: }", "coco"),
        ("augment:\n  one_of: {steps: {blur: , noise: {}}}", "blur"),
    ],
)
def test_a_step_with_nothing_after_it_is_refused(tmp_path, text, step):
    with pytest.raises(feedline.ConfigError, match=rf"base\.yaml, line 4\. Write `{step}: {{}}`"):
        feedline.compose("mine", own_experiment(tmp_path, text))


def test_null_in_a_file_removes_a_step_and_an_option_may_be_bare(tmp_path):
    config = feedline.compose("mine", own_experiment(tmp_path, "augment:\n  flip: null\n  scale_jitter:\n    size:"))
    assert list(build_chain(feedline.Augmentation, to_plain(config)["augment"])) == ["scale_jitter"]


def test_a_command_refuses_a_bare_step_in_a_groups_file(tmp_path, command):
    (tmp_path / "conf/augment").mkdir(parents=True)
    (tmp_path / "conf/augment/mine.yaml").write_text("resize: {}\nrotate:\n")
    status, printed = command("check", "--config-dir", "conf", "augment=mine")
    assert status == 1 and "augment: `rotate:` has nothing after it" in printed and "mine.yaml, line 2" in printed
