import json

import pytest
from omegaconf import OmegaConf

from importer_support import BOX, PHOTO, tree
from support import detection, numbered, write_records

SMALL = ["image_size=[64,96]", "batch_size=8"]


@pytest.mark.slow
def test_the_demo_learns_and_leaves_a_run_folder(command, tmp_path):
    status, output = command("train", *SMALL, "train.epochs=3", "data.split=train", "hydra.run.dir=run")
    assert status == 0
    assert "generated demo records" in output and "Training on cpu:0" in output and "% padding" in output
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["loss"][-1] < 0.6 * metrics["loss"][0]
    assert metrics["val_loss"][-1] < metrics["val_loss"][0]
    assert OmegaConf.load(tmp_path / "run/config.yaml").image_size == [64, 96]
    assert (tmp_path / "run/model.weights.h5").stat().st_size > 10_000


@pytest.mark.slow
def test_a_fault_during_training_is_one_line(command, tmp_path):
    cut = detection(source_id="x")
    cut["image/encoded"] = cut["image/encoded"][:200]
    path = write_records(tmp_path / "a.tfrecord", [*numbered(3), cut])
    status, output = command("train", f"data.files={path}", *SMALL)
    assert status == 1 and "Traceback" not in output
    assert output.splitlines()[-1].startswith(f"feedline: {path}, record 3, source id 'x', field 'image'")


@pytest.mark.slow
def test_an_importers_notes_are_printed_once(command, tmp_path):
    files = {f"{number}.jpg": PHOTO for number in range(12)} | {f"{number}.txt": BOX for number in range(11)}
    data = [f"data.files={tree(tmp_path / 'in', files | {'classes.txt': 'cat'})}", "data.split=train"]
    small = ["data.validation_fraction=0.5", "image_size=[32,32]", "batch_size=2", "train.steps=1"]
    for arguments in ["train", *data, *small, "hydra.run.dir=run"], ["evaluate", "run"]:
        status, output = command(*arguments)
        assert status == 0 and output.count("images without a label file: 1") == 1, output


@pytest.mark.slow
def test_bench_names_each_stage_and_the_limit(command):
    status, output = command("bench", *SMALL, "bench={seconds:0.02,rounds:1,model:true}")
    assert status == 0
    for part in "examples/s", "Decode-only limit", "warp", "Bottleneck: ", "cores", "input wait":
        assert part in output


@pytest.mark.slow
def test_a_run_resumes_in_the_home_folder(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert command("train", "image_size=[32,32]", "batch_size=2", "train.steps=1", "hydra.run.dir=home/run")[0] == 0
    status, output = command("train", "train.resume=~/run", "train.steps=2")
    assert status == 0, output
    assert OmegaConf.load(tmp_path / "home/run/config.yaml").train.steps == 2 and not (tmp_path / "~").exists()


@pytest.mark.slow
def test_an_override_that_names_no_data_still_evaluates_the_validation_files(command, tmp_path):
    own, other = (write_records(tmp_path / f"{name}.tfrecord", [detection()] * 2) for name in "ab")
    small = ["image_size=[32,32]", "batch_size=2", "train.steps=1", "hydra.run.dir=run"]
    assert command("train", f"data.files={own}", f"train.validation_files={other}", *small)[0] == 0
    for override, scored in ("data.repair_boxes=true", other), (f"data.files={own}", own):
        status, output = command("evaluate", "run", override)
        assert status == 0 and f"Data: {scored}" in output, output
