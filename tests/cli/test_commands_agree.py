"""`check` and `matrix` refuse what `train` would, and reports hide and replace nothing."""

import logging
from pathlib import Path
from xml.etree import ElementTree

import pytest

from feedline.base.terminal import print_table

SMALL = ["experiment=classification", "image_size=[16,16]", "batch_size=4", "data.demo_records=8"]
AS_IT_IS = "matrix={augmentations:[],targets:[],paddings:[],modes:[eval],renderers:[opencv],finishes:[host],workers:1}"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.widht=8", "model.widht: unknown key"),
        ("train.optimizer=adamww", "Did you mean 'adamw'"),
        ("trainer=torch", "unknown trainer"),
        ("train.callbacks.csv_logger.filename=../notes.txt", "must lie in the run folder"),
        pytest.param("train.monitor=val_mAP", "unknown figure 'val_mAP'", marks=pytest.mark.slow),
    ],
)
def test_check_refuses_what_train_would(command, override, message):
    status, output = command("check", *SMALL, "data.split=train", "data.validation_fraction=0.5", override)
    assert status == 1 and message in output, output


@pytest.mark.slow
def test_a_sweep_of_the_matrix_reports_each_run_and_fails_on_what_train_would_refuse(command):
    Path("matrix.xml").write_text('<testsuites><testsuite name="feedline matrix" failures="7"/></testsuites>')
    status, output = command("matrix", "-m", *SMALL, AS_IT_IS, "train.optimizer=adamww,adamw")
    broken, sound = ElementTree.parse("matrix.xml").findall("testsuite")
    assert (status, broken.get("failures"), sound.get("failures")) == (1, "1", "0"), output
    assert "train.optimizer" in broken.find("testcase/failure").get("message") and len(sound)


def test_reports_replace_no_other_files(command):
    Path("mine").write_text("notes")
    preview = ["preview", *SMALL, "preview.rows=1"]
    for arguments in ["matrix", "matrix.junit=mine"], [*preview, "preview.out=mine"]:
        status, output = command(*arguments)
        assert status == 1 and "is not replaced" in output and Path("mine").read_text() == "notes"
    assert [command(*preview, "preview.out=a.png")[0] for _ in range(2)] == [0, 0]


def test_terminal_escapes_in_a_name_are_shown_as_text(command, caplog, capfd):
    name, shown = "\x1b]0;title\x07\udcff.txt", r"\x1b]0;title\x07\udcff.txt"
    logging.getLogger("feedline").warning("%s has no image.", name)
    print_table(["file"], [[name]])
    assert shown in caplog.text and shown in capfd.readouterr().out
    assert shown in command("evaluate", name)[1]


def test_a_bare_callback_is_not_dropped(command):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text("# @package _global_\ntrain:\n  callbacks:\n    early_stopping:\n")
    status, output = command("check", "--config-dir", "conf", "experiment=mine")
    assert status == 1 and "`early_stopping: {}`" in output, output


@pytest.mark.parametrize(
    "text",
    [
        "hydra: {callbacks: {x: {_target_: os.mkdir, _args_: [made]}}}",
        "hydra: {job_logging: {disable_existing_loggers: false, root: {}, filters: {x: {(): os.mkdir, path: made}}}}",
        "hydra: {sweeper: {params: {_target_: logging.os.mkdir, path: made}}}",
        "hydra: {callbacks: {x: '${bench}'}}\nbench: {_target_: os.mkdir, _args_: [made]}",
    ],
)
def test_a_config_runs_no_code_through_hydra(command, text):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/shared.yaml").write_text(f"# @package _global_\n{text}")
    status, output = command("check", "--config-dir", "conf", "experiment=shared")
    assert status == 1 and "names code" in output and not Path("made").exists()


def test_check_needs_no_model(command):
    assert command("check", *SMALL, "model=null", "train.epochs=1")[0] == 0
