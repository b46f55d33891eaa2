import importlib.util
import json
import os
import subprocess
import sys

import pytest

from support import numbered, write_records

pytestmark = pytest.mark.slow

ON_JAX = """
import json, sys
import feedline, keras

keras.utils.set_random_seed(0)
overrides = [f"data.files={sys.argv[1]}", "image_size=[32,48]", "batch_size=4"]
image = keras.Input((32, 48, 3), name="image")
model = keras.Model(image, keras.layers.Dense(1, name="num_instances")(keras.layers.GlobalAveragePooling2D()(image)))
model.compile(keras.optimizers.SGD(0.1), "mse")
pipe, held_out = feedline.load("detection", overrides), feedline.load("detection", [*overrides, "mode=eval"])
first = feedline.keras.fit(model, pipe, 1, held_out, verbose=0, checkpoint_dir=sys.argv[2])
rest = feedline.keras.fit(model, pipe, 5, held_out, verbose=0, checkpoint_dir=sys.argv[2])
print(json.dumps([keras.backend.backend(), first.history["val_loss"] + rest.history["val_loss"], rest.counts["rows"]]))
"""


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_keras_on_jax_trains_and_resumes_from_the_same_dataset(tmp_path):
    files = write_records(tmp_path / "a.tfrecord", numbered(8))
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output([sys.executable, "-c", ON_JAX, files, tmp_path], env=environment, timeout=300)
    backend, losses, rows = json.loads(output.splitlines()[-1])
    assert (backend, len(losses), rows) == ("jax", 5, 32)
    assert losses[-1] < losses[0] / 2


def test_two_processes_may_index_the_same_files_at_once(tmp_path):
    for number in range(40):
        write_records(tmp_path / f"{number}.tfrecord", numbered(1) * 50)
    script = f"import feedline; print(feedline.load('detection', ['data.files={tmp_path}']).rows)"
    both = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(2)]
    assert [int(process.communicate(timeout=300)[0]) for process in both] == [2000, 2000]


def test_help_does_not_import_tensorflow():
    script = "import sys; from feedline.cli import main; main(['--help']); assert 'tensorflow' not in sys.modules"
    assert b"feedline COMMAND" in subprocess.check_output([sys.executable, "-c", script])
