"""Each folder here was written by a release, through `tests/release_support.py`. Its contents never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import feedline
from feedline.adapters.runs.folder import open_run
from release_support import (
    CONFIGS,
    MIXING_STEPS,
    PICTURED,
    RUN,
    SAVED_STEP,
    STEPS,
    Pinned,
    PinnedClassifier,
    observed,
    picture,
    pipeline,
    promised,
)
from support import batches

RELEASES = [Path(__file__).parent / name for name in ("36c4e0c", "34e8267")]
LATEST = RELEASES[-1]  # it has the records of all before it, which a state's checksums prove
CHANGED_DEFAULTS = {
    "key data.split": "auto",  # which is still `all` for data that states no splits
    "key format example.fields.NAME.channels": "null",  # by kind, and still 3 for an image
    "key format example.fields.NAME.pad_value": "null",  # by kind, and still 0 for all that the release had
    **{f"key padding {name}.overflow": "null" for name in ("buckets", "fit", "fixed", "sensors")},  # stated sizes clip
    "key padding fixed.max_instances": "null",  # these three grow where the data needs more
    "key padding sensors.max_instances": "null",
    "key padding sensors.max_points": "null",
    "key target mars_heatmaps.max_others": "null",  # these two clip only where they are stated
    "key target od_api.densepose_points": "null",
}
REMOVED = {"key data.checksums_gb"}  # a config that names it still opens
SLOW = {*MIXING_STEPS, "skip", "photos", "buckets", "buckets_of_7_and_14", "mix", "stream"}
TOLERANCES = {"record": 0, "transform": 2e-3, "boxes": 0.05, "brightness": 0.02, "classes": 2e-3, "masks": 3}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, monkeypatch):
    monkeypatch.chdir(request.param)
    return request.param


def as_version(version, state):
    if version == 1:
        assert state["fingerprint"].pop("data.repair_boxes") is False
    return {key: value for key, value in state.items() if key != "partners"} | {"version": version}


def without_side_files(state):
    """The releases handed an importer's class names to the format as a file."""
    state["fingerprint"].pop("format.fields.classes.label_map", None)
    return state


def assert_same(steps, expected):
    assert len(steps) == len(expected)
    for name in expected[0] if expected else ():
        found, wanted = ([step[name] for step in each] for each in (observed(steps), expected))
        np.testing.assert_allclose(found, wanted, atol=TOLERANCES[name], err_msg=name)


@pytest.mark.usefixtures("always_vectorized")  # as the larger datasets of stored runs are
@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CONFIGS])
def test_rows_draws_pixels_and_states_are_the_releases(name, monkeypatch):
    monkeypatch.chdir(LATEST)
    pins = [json.loads(path.read_text()) for folder in RELEASES for path in folder.glob(f"{name}.json")]
    pipe = pipeline(name)
    spelt_out = [f"{step}.partners=dataset" for step in MIXING_STEPS.get(name, ())]
    afresh = batches(pipeline(name, *spelt_out) if spelt_out else pipe, STEPS)
    resumed = batches(pipe.resume(pipe.resume(pins[-1]["state"]).state(SAVED_STEP)), STEPS - SAVED_STEP)
    for pinned in pins[-1:] if name == "buckets_of_7_and_14" else pins:  # there, the first release left rows out
        assert_same(afresh, pinned["steps"])
        assert_same(resumed, pinned["steps"][SAVED_STEP:])
    for pinned in pins:
        assert pipe.resume(pinned["state"]).state(STEPS) == pipe.resume(pins[-1]["state"]).state(STEPS)
        assert as_version(pinned["state"]["version"], pipe.state(SAVED_STEP)) == without_side_files(pinned["state"])
    for features, _ in (afresh[SAVED_STEP], resumed[0]) if name in PICTURED else ():
        np.testing.assert_allclose(picture(features).astype(int), PIL.Image.open(f"{name}.png"), atol=1)


def test_a_state_whose_format_the_data_had_filled_in_resumes(monkeypatch):
    monkeypatch.chdir(LATEST)
    states, small = json.loads(Path("filled_in.json").read_text()), ["image_size=[32,32]", "batch_size=2"]
    photo = min(Path("pets/train").glob("*/*")).read_bytes()
    source = [{"image": photo, "objects": [{"bbox": [1, 2, 3, 4], "label": n}]} for n in range(4)]
    assert feedline.load("detection", [*small, "format.num_classes=5"], source=source).resume(states["rows"]).rows == 4
    assert feedline.load("detection", [*small, "data.files=yolo"]).resume(states["yolo"]).position(1) == 2
    with pytest.raises(feedline.ConfigError, match=r"format\.keep_empty_boxes was"):
        feedline.load("detection", [*small, "data.files=yolo", "format.keep_empty_boxes=true"]).resume(states["yolo"])


def test_a_run_whose_buckets_left_rows_out_goes_on_with_all_rows(monkeypatch):
    monkeypatch.chdir(LATEST)
    first, second = (json.loads((folder / "buckets_of_7_and_14.json").read_text())["state"] for folder in RELEASES)
    pipe = pipeline("buckets_of_7_and_14")
    records = [features["record"] for features, _ in batches(pipe.resume(first), 21)]
    assert set(np.ravel(records)) == set(range(21))
    assert pipe.resume(second | {"shrunk_buckets": True}).state(9) == pipe.resume(first).state(9)


def test_a_run_folder_resumes_to_the_same_weights(release, command, own_registry, tmp_path, monkeypatch):
    feedline.register(Pinned)
    monkeypatch.chdir(shutil.copytree(release, tmp_path / "copy"))
    status, printed = command("train", *RUN, "train.steps=9", "train.resume=run")
    assert status == 0, printed
    with np.load("run/checkpoint.npz") as found, np.load("resumed/checkpoint.npz") as expected:
        state = json.loads(str(expected["state"]))
        saved = json.loads(str(found["state"]))
        assert saved.pop("counts")["rows"] == 18 and as_version(state["version"], saved) == state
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
    status, printed = command("evaluate", "run", "data.split=all", "--json")
    assert status == 0, printed
    run = open_run("run")
    batches = (run.pipe.finish(*batch) for batch in run.pipe.dataset())
    losses = [run.plugin.loss(y, run.model(x)).numpy()[x["record"] >= 0] for x, y in batches]
    assert json.JSONDecoder().raw_decode(printed)[0]["loss"] == pytest.approx(np.concatenate(losses).mean(), rel=1e-4)


@pytest.mark.slow
def test_a_run_folder_gives_the_figures_and_class_names_of_its_best_epoch(command, own_registry, tmp_path, monkeypatch):
    feedline.register(PinnedClassifier)
    monkeypatch.chdir(shutil.copytree(LATEST, tmp_path / "copy"))
    status, printed = command("evaluate", "classifier", "--json")
    assert status == 0, printed
    figures = json.loads(Path("classifier_figures.json").read_text())
    assert json.JSONDecoder().raw_decode(printed)[0] == pytest.approx(figures, abs=0.02)
    assert figures["loss"] == pytest.approx(json.loads(Path("classifier/best.json").read_text())["value"])
    status, printed = command("predict", "classifier", "pets/val", "--no-pictures", "--out", "found")
    assert status == 0, printed
    found, pinned = (json.loads(Path(each, "results.json").read_text()) for each in ("found", "classifier_predictions"))
    for entry, wanted in zip(found, pinned, strict=True):
        assert {key: entry[key] for key in wanted} == {key: pytest.approx(wanted[key], abs=0.02) for key in wanted}


def test_a_run_folders_config_still_builds_the_pipeline_of_its_checkpoint(release):
    from omegaconf import OmegaConf

    with np.load("run/checkpoint.npz") as stored:
        state = json.loads(str(stored["state"]))
    assert as_version(state["version"], feedline.Pipeline(OmegaConf.load("run/config.yaml")).state(4)) == state


def test_convert_writes_the_same_records(release, command, tmp_path):
    assert command("convert", "yolo", release / "yolo", tmp_path / "out")[0] == 0
    for path in (release / "converted").iterdir():
        assert (tmp_path / "out" / path.name).read_bytes() == path.read_bytes()


@pytest.mark.slow
def test_names_signatures_keys_and_flags_are_kept(release):
    then, now = json.loads((release / "promised.json").read_text()), promised()
    assert sorted(then.keys() - now.keys() - REMOVED) == []
    keys = [name for name in then if name.startswith("key ") and name in now]
    assert {name: now[name] for name in keys if now[name] not in (then[name], CHANGED_DEFAULTS.get(name))} == {}
    callables = [name for name in then if name.startswith("feedline.") and then[name] is not None]
    assert [(name, then[name], now[name]) for name in callables if not accepts(now[name], then[name])] == []


def accepts(new, old):
    """Whether every call that the old parameters took still works. Private ones are no promise."""
    new, old = (" ".join(word for word in each.split() if not word.startswith("_")) for each in (new, old))
    positional = [word.rstrip("=") for word in old.partition("*")[0].split()]
    if [word.rstrip("=") for word in new.partition("*")[0].split()][: len(positional)] != positional:
        return False
    old, new = set(old.split()) - {"*"}, set(new.split()) - {"*"}
    return all(word in new or f"{word}=" in new for word in old) and all(word.endswith("=") for word in new - old)
