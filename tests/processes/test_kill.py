"""`feedline train` is killed, and goes on."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from support import numbered, write_records

pytestmark = pytest.mark.slow

# Sends itself SIGKILL in the middle of writing a checkpoint, or between two steps.
VICTIM = """
import os, signal, sys
import numpy as np
from feedline.cli import main
from keras.callbacks import CallbackList

save, consumed = np.savez, CallbackList.on_train_batch_end

def half_written(file, **arrays):
    save(file, **arrays)
    if '"step": 5,' in arrays.get("state", ""):
        file.truncate(file.tell() // 2)
        os.kill(os.getpid(), signal.SIGKILL)

def interrupted(self, *arguments):
    consumed(self, *arguments)
    if self.step == 8:
        os.kill(os.getpid(), signal.SIGKILL)

if sys.argv[1] == "writing":
    np.savez = half_written
else:
    CallbackList.on_train_batch_end = interrupted
main(sys.argv[2:])
"""


def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(command, tmp_path):
    files = write_records(tmp_path / "a.tfrecord", numbered(19))
    train = ["train", f"data.files={files}", "image_size=[32,48]", "batch_size=4", "train.epochs=2"]
    resumed = [*train, "train.checkpoint_every=2", "train.resume=killed"]
    for moment in "writing", "stepping":
        victim = subprocess.run([sys.executable, "-c", VICTIM, moment, *resumed], cwd=tmp_path, timeout=300)
        assert victim.returncode == -signal.SIGKILL
    assert "seed was 0 and is 3" in command(*resumed, "seed=3")[1]
    assert "12 rows; 0 skipped" in command(*resumed)[1]  # from the checkpoint of step 7
    assert command(*train, "hydra.run.dir=unbroken")[0] == 0
    killed, unbroken = (np.load(tmp_path / run / "checkpoint.npz") for run in ("killed", "unbroken"))
    for name in unbroken:
        if name.startswith("variable"):
            np.testing.assert_allclose(killed[name], unbroken[name], atol=1e-6)
    assert not [name for name in os.listdir(tmp_path / "killed") if name.startswith(".")]
