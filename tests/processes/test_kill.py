"""`feedline train` is killed, and goes on."""

import json
import os
import random
import signal
import subprocess
import sys

import numpy as np
import pytest

from support import numbered, write_records

pytestmark = pytest.mark.slow

# Sends itself SIGKILL in the middle of writing a checkpoint, or between two steps.
VICTIM = """
import gc, os, signal, sys
gc.disable()
import numpy as np
from feedline.cli import main
from keras.callbacks import CallbackList

save, taken, moment = np.savez, CallbackList.on_train_batch_end, sys.argv[1]

def half_written(file, **arrays):
    save(file, **arrays)
    if '"step": 4,' in arrays.get("state", ""):
        file.truncate(file.tell() // 2)
        os.kill(os.getpid(), signal.SIGKILL)

def interrupted(self, *arguments):
    taken(self, *arguments)
    if self.step == int(moment):
        os.kill(os.getpid(), signal.SIGKILL)

if moment == "writing":
    np.savez = half_written
else:
    CallbackList.on_train_batch_end = interrupted
main(sys.argv[2:])
"""


def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(command, tmp_path):
    files = write_records(tmp_path / "a.tfrecord", numbered(19))
    train = ["train", f"data.files={files}", "image_size=[32,48]", "batch_size=4", "train.epochs=2"]
    train += ["train.optimizer={name:adamw,use_ema:true}", "train.schedule=cosine_decay", "train.checkpoint_every=2"]
    resume, step = ["train", "train.resume=killed"], random.Random(0).randint(3, 10)
    for moment, arguments in ("writing", [*train, "hydra.run.dir=killed"]), (str(step), resume):
        victim = subprocess.run([sys.executable, "-c", VICTIM, moment, *arguments], cwd=tmp_path, timeout=300)
        assert victim.returncode == -signal.SIGKILL
    assert "seed was 0 and is 3" in command(*resume, "seed=3")[1]
    saved = max(each for each in (2, 4, 5, 7, 9) if each < step)
    assert f"{4 * (10 - saved)} rows; 0 skipped" in command(*resume)[1]
    assert command(*train, "hydra.run.dir=unbroken")[0] == 0
    killed, unbroken = (np.load(tmp_path / run / "checkpoint.npz") for run in ("killed", "unbroken"))
    for name in unbroken:
        if name.startswith("variable"):
            np.testing.assert_allclose(killed[name], unbroken[name], atol=1e-6)
    assert not [name for name in os.listdir(tmp_path / "killed") if name.startswith(".") and name != ".hydra"]
    counts = [json.loads((tmp_path / run / "metrics.json").read_text())["counts"] for run in ("killed", "unbroken")]
    assert counts[0] == counts[1] and counts[0]["rows"] == 40
