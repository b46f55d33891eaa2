"""Each folder here was written by a release, through `tests/release_support.py`. Its contents never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import feedline
from feedline.trainers.run_folder import open_run
from release_support import CONFIGS, RUN, SAVED_STEP, STEPS, Pinned, observed, pipeline, promised

RELEASES = [path.parent for path in Path(__file__).parent.glob("*/promised.json")]
CHANGED_DEFAULTS = {
    "key data.split": "auto",  # which is still `all` for data that states no splits
    "key format example.fields.NAME.channels": "null",  # by kind, and still 3 for an image
    "key format example.fields.NAME.pad_value": "null",  # by kind, and still 0 for all that the release had
}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, monkeypatch):
    monkeypatch.chdir(request.param)
    return request.param


def as_version_1(state):
    assert state["fingerprint"].pop("data.repair_boxes") is False
    return state | {"version": 1}


def assert_same(steps, expected):
    assert [step["record"] for step in steps] == [step["record"] for step in expected]
    for name, tolerance in {"transform": 2e-3, "boxes": 0.05, "brightness": 0.02}.items():
        np.testing.assert_allclose([s[name] for s in steps], [s[name] for s in expected], atol=tolerance, err_msg=name)


@pytest.mark.parametrize("name", [name for name in CONFIGS if name != "buckets_of_7_and_14"])
def test_rows_draws_and_states_are_the_releases(release, name):
    pinned, pipe = json.loads((release / f"{name}.json").read_text()), pipeline(name)
    assert_same(observed(pipe), pinned["steps"])
    assert_same(observed(pipe.resume(pinned["state"]), STEPS - SAVED_STEP), pinned["steps"][SAVED_STEP:])
    assert as_version_1(pipe.state(SAVED_STEP)) == pinned["state"]


@pytest.mark.slow
def test_buckets_whose_sizes_share_a_factor_resume_as_released_but_start_afresh_with_every_row(release, caplog):
    pinned, pipe = json.loads((release / "buckets_of_7_and_14.json").read_text()), pipeline("buckets_of_7_and_14")
    resumed = pipe.resume(pinned["state"])
    assert_same(observed(resumed, STEPS - SAVED_STEP), pinned["steps"][SAVED_STEP:])
    assert "only 3 of its 21 rows" in caplog.text
    assert_same(observed(pipe.resume(resumed.state(9)), 3), pinned["steps"][9:])
    afresh = observed(pipe, 21)
    assert np.bincount(np.ravel([step["record"] for step in afresh])).tolist() == [4] * 21
    assert_same(observed(pipe.resume(pipe.state(19)), 2), afresh[19:])


def test_a_run_folder_resumes_to_the_same_weights(release, command, own_registry, tmp_path, monkeypatch):
    feedline.register(Pinned)
    monkeypatch.chdir(shutil.copytree(release, tmp_path / "copy"))
    status, printed = command("train", *RUN, "train.steps=9", "train.resume=run")
    assert status == 0, printed
    with np.load("run/checkpoint.npz") as found, np.load("resumed/checkpoint.npz") as expected:
        assert as_version_1(json.loads(str(found["state"]))) == json.loads(str(expected["state"]))
        for name in (name for name in expected if name.startswith("variable_")):
            np.testing.assert_allclose(found[name], expected[name], rtol=0.02, atol=1e-4)
    losses = (json.loads(Path(folder, "metrics.json").read_text())["loss"] for folder in ("run", "resumed"))
    np.testing.assert_allclose(*losses, rtol=0.02)


def test_a_run_folder_opens_with_its_weights(release, own_registry):
    feedline.register(Pinned)
    run = open_run("run", ["batch_size=4", "augment=null", "augment.resize={}"])
    assert (run.pipe.settings.mode, run.pipe.settings.batch_size, run.pipe.rows) == ("eval", 4, 6)
    assert list(run.config["augment"]) == ["resize"]
    with np.load("run/checkpoint.npz") as stored:
        np.testing.assert_array_equal(run.model.network.get_weights()[0], stored["variable_0"])


@pytest.mark.slow
def test_a_run_folder_evaluates(release, command, own_registry, monkeypatch):
    feedline.register(Pinned)
    monkeypatch.chdir(release)
    status, printed = command("evaluate", "run", "--json")
    assert status == 0, printed
    run = open_run("run")
    batches = (run.pipe.finish(*batch) for batch in run.pipe.dataset())
    losses = [run.plugin.loss(y, run.model(x)).numpy()[x["record"] >= 0] for x, y in batches]
    assert json.JSONDecoder().raw_decode(printed)[0]["loss"] == pytest.approx(np.concatenate(losses).mean(), rel=1e-4)


def test_a_run_folders_config_still_builds_the_pipeline_of_its_checkpoint(release):
    from omegaconf import OmegaConf

    with np.load("run/checkpoint.npz") as stored:
        state = json.loads(str(stored["state"]))
    assert as_version_1(feedline.Pipeline(OmegaConf.load("run/config.yaml")).state(4)) == state


def test_convert_writes_the_same_records(release, command, tmp_path):
    assert command("convert", "yolo", release / "yolo", tmp_path / "out")[0] == 0
    for path in (release / "converted").iterdir():
        assert (tmp_path / "out" / path.name).read_bytes() == path.read_bytes()


def test_names_signatures_keys_and_flags_are_kept(release):
    then, now = json.loads((release / "promised.json").read_text()), promised()
    assert sorted(then.keys() - now.keys()) == []
    keys = [name for name in then if name.startswith("key ")]
    assert {name: now[name] for name in keys if now[name] != then[name]} == CHANGED_DEFAULTS
    callables = [name for name in then if name.startswith("feedline.") and then[name] is not None]
    assert [(name, then[name], now[name]) for name in callables if not accepts(now[name], then[name])] == []


def accepts(new, old):
    """Whether every call that the old parameters took still works."""
    positional = [word.rstrip("=") for word in old.partition("*")[0].split()]
    if [word.rstrip("=") for word in new.partition("*")[0].split()][: len(positional)] != positional:
        return False
    old, new = set(old.split()) - {"*"}, set(new.split()) - {"*"}
    return all(word in new or f"{word}=" in new for word in old) and all(word.endswith("=") for word in new - old)
