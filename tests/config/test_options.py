"""A mistake in a config is refused with its path and the nearest choices."""

from dataclasses import dataclass, field
from typing import Any

import pytest

import feedline
from feedline.app.commands.preview import PreviewOptions
from feedline.config.options import build_options
from feedline.config.overrides import to_plain
from feedline.plugin.build import build_chain


@pytest.mark.parametrize(
    ("override", "start"),
    [
        ("batchsize=4", "batchsize: unknown key 'batchsize'. Did you mean 'batch_size'"),
        ("data.file=x", "data.file: unknown key 'file'. Did you mean 'files'"),
        ("data.mix.a.wieght=2", "data.mix.a.wieght: unknown key 'wieght'. Did you mean 'weight'"),
        ("format.labelmap=x", "format.labelmap: unknown key 'labelmap'. Did you mean 'label_map'"),
        (
            "augment.scale_jitter.scales=[1,2]",
            "augment.scale_jitter.scales: unknown key 'scales'. Did you mean 'scale'",
        ),
        ("augment.rotat={}", "augment.rotat: unknown augmentation 'rotat'. Did you mean 'rotate'"),
        ("target.normalise={}", "target.normalise: unknown target 'normalise'. Did you mean 'normalize'"),
        ("format.name=odapi", "format: unknown format 'odapi'. Did you mean 'od_api'"),
        ("format=odapi", "format: unknown config 'odapi'. Did you mean 'od_api'"),
        ("experiment=detecton", "experiment: unknown config 'detecton'. Did you mean 'detection'"),
        ("mode=Eval", "mode: unknown value 'Eval'. Did you mean 'eval'"),
        ("padding.overflow=clipp", "padding.overflow: unknown value 'clipp'. Did you mean 'clip'"),
        ("augment.flip.only=trian", "augment.flip.only: unknown value 'trian'. Did you mean 'train'"),
        ("augment.flip.p=1.5", "augment.flip.p: cannot be 1.5: input should be less than or equal to 1"),
        ("augment.flip.p=nan", "augment.flip.p: must be a number"),
        ("augment.flip=0.5", "augment.flip: takes an augmentation's options by name"),
        ("batch_size=0", "batch_size: cannot be 0"),
        ("batch_size=null", "batch_size: cannot be None"),
        ("batch_size=true", "batch_size: must be a number, not true"),
        ("batch_size=4,8", "batch_size: cannot be '4,8'"),
        ("image_size=640", "image_size: cannot be 640: input should be a list"),
        ("image_size=[640]", "image_size: cannot be [640]: an entry is missing"),
        ("shard.index=1", "shard.index: must be below `shard.count` (1)"),
        ("augment.rotate.after=flop", "augment.rotate.after: unknown step 'flop'. Did you mean 'flip'"),
        ("augment.rotate={after: flip, before: flip}", "augment.rotate: takes `after` or `before`, not both"),
        ("augment={flip: {after: scale_jitter}, scale_jitter: {after: flip}}", "augment: the steps flip, scale_jitter"),
        ("format=null", "format.name: must be set"),
        ("~augment.flop", "Could not delete from config. 'augment.flop' does not exist"),
        ("seed=${nowhere}", "Interpolation key 'nowhere' not found"),
        ("seed=???", "Missing mandatory value: seed"),
        ("batch_size", "'batch_size' is no override. Write `key=value`"),
    ],
)
def test_mistakes(override, start):
    with pytest.raises(feedline.ConfigError) as caught:
        feedline.load("detection", [override])
    assert str(caught.value).startswith(start)


@pytest.mark.parametrize("node", ["{_target_: os.mkdir, path: made}", "{name: os.mkdir, path: made}"])
def test_a_config_names_registered_plugins_and_never_code(node, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(feedline.ConfigError, match=r"augment\.step: unknown augmentation"):
        feedline.load("detection", [f"augment.step={node}"])
    assert not (tmp_path / "made").exists()


def test_plugins_get_plain_lists_and_dicts(own_registry):
    @feedline.register
    @dataclass(frozen=True)
    class Takes(feedline.Augmentation):
        limits: tuple[float, float] = (0, 0)
        anything: dict[str, Any] = field(default_factory=dict)

    config = feedline.compose("detection", ["augment.takes={limits: [-10, 20], anything: {a: [{b: 1}]}}"])
    step = build_chain(feedline.Augmentation, to_plain(config)["augment"])["takes"]
    assert repr((step.limits, step.anything)) == "((-10.0, 20.0), {'a': [{'b': 1}]})"
    assert (type(step.anything["a"]), type(step.anything["a"][0])) == (list, dict)


def test_a_command_prints_one_line_without_a_traceback(command):
    status, output = command("preview", "augment.flip.pp=1")
    assert status == 1 and output.startswith("feedline: augment.flip.pp: unknown key") and output.count("\n") == 1


def test_a_path_may_start_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert build_options(PreviewOptions, {"out": "~/a.png"}).out == tmp_path / "a.png"


@pytest.mark.parametrize("path", ["{a}", "${x}"])
def test_a_path_that_the_config_misreads_gets_a_hint(path):
    with pytest.raises(feedline.ConfigError, match="quote it"):
        feedline.load("detection", [f"data.files={path}"])


def test_a_path_that_reads_as_a_number_gets_a_hint():
    with pytest.raises(feedline.DataError, match=r"no file matches 1000\.0 .*needs quotes"):
        feedline.load("detection", ["data.files=1e3"])
