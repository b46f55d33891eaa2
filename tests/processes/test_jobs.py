"""Jobs of several processes under PyTorch and JAX. All sockets are on 127.0.0.1."""

import importlib.util
import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import feedline
from support import encoded, rows, write_records

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "docs/examples"
START = """
import atexit, gc, itertools, json, os, runpy, sys
gc.set_threshold(100_000)
atexit.register(gc.freeze)
rank, count, port, config = json.loads(sys.argv[1])
import numpy as np
result = {}
"""
GROUPS = {
    "torch": """
import torch.distributed, feedline.torch
early = feedline.load("classification", [*config, "batch_size=4"])
os.environ.update(LOCAL_RANK=str(rank), GLOO_SOCKET_IFNAME="lo")
meeting = f"file://{os.getcwd()}/meeting{port}"
torch.distributed.init_process_group("gloo", init_method=meeting, rank=rank, world_size=count)
""",
    "jax": """
import functools, jax, jaxlib._jax
jaxlib._jax.make_gloo_tcp_collectives = functools.partial(jaxlib._jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
jax.config.update("jax_num_cpu_devices", 2)
address = f"127.0.0.1:{port}"
local = {"coordinator_bind_address": address, "cluster_detection_method": "deactivate"}
jax.distributed.initialize(address, count, rank, **local)
import feedline.jax
""",
}
MISSED = """
import feedline.base.processes
feedline.base.processes.PATIENCE = 0.1
def accuracy(shift):
    return held_out.score(lambda _, y: {"classes": y["classes"] + shift}, {"accuracy": {"top_k": [1]}})["accuracy"]
if rank == 0:
    accuracy(0)
torch.distributed.barrier()
result["after_a_miss"] = [accuracy(1), accuracy(0)]
"""
SCORE = """
held_out, seen = feedline.load("classification", [*config, "mode=eval", "batch_size=4"]), []
def predict(features, labels):
    seen.extend(record for record in np.asarray(features["record"]).tolist() if record >= 0)
    return {"classes": np.where(np.asarray(labels["classes"]) < 7, labels["classes"], 0)}
result["score"] = held_out.score(predict, {"accuracy": {"top_k": [1]}})
result["scored"] = [*seen]
feedline.base.processes.PATIENCE = 0.2
result["alone"] = held_out.score(predict, {"accuracy": {"top_k": [1]}}) if rank == 0 else None
"""
KILLED_AT = """
import torch
steps, step = itertools.count(1), torch.optim.Adam.step
torch.optim.Adam.step = lambda *given, **more: os.kill(os.getpid(), 9) if next(steps) == {} else step(*given, **more)
"""


def needs(module):
    if not importlib.util.find_spec(module):
        pytest.skip(f"{module} is not installed")


def launch(folder, count, config, *parts, status=0, **environment):
    """The `result` of a script in each of `count` processes."""
    (folder / "job.py").write_text(
        "".join(map(textwrap.dedent, (START, *parts, '\njson.dump(result, open(f"{rank}.json", "w"))')))
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {
        name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")
    } | environment
    children = []
    try:
        for rank in range(count):
            with open(folder / f"{rank}.log", "w") as log:
                command = [sys.executable, "job.py", json.dumps([rank, count, port, config])]
                children.append(subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=environment))
        for rank, child in enumerate(children):
            assert child.wait(240) == status, (folder / f"{rank}.log").read_text()[-3000:]
    finally:
        for child in children:
            child.kill(), child.wait()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(count)] if not status else None


@pytest.fixture
def config(tmp_path):
    """26 records, whose class is their number."""
    records = [{"image/encoded": encoded(np.full((8, 8, 3), n, np.uint8)), "image/class/label": n} for n in range(26)]
    return [f"data.files={write_records(tmp_path / 'a.tfrecord', records)}", "image_size=[8,8]", "threads=1"]


def unsharded(config, batch_size, steps):
    return rows(feedline.load("classification", [*config, f"batch_size={batch_size}"]), steps)["record"].tolist()


def assert_scored_once(results):
    assert [each["score"] for each in results] == [{"accuracy": 7 / 26}] * 2 and results[0]["alone"] == results[0][
        "score"
    ]
    assert sorted(results[0]["scored"] + results[1]["scored"]) == [*range(26)]


def test_pytorch_ranks_share_rows_and_scoring_and_two_resume_on_three(tmp_path, config, monkeypatch):
    needs("accelerate")
    body = """
    import accelerate
    loader = accelerate.Accelerator(cpu=True).prepare(feedline.torch.Loader(early))
    result["rows"] = [features["record"].tolist() for features, _ in itertools.islice(loader, 2)]
    result["length"], result["state"] = len(loader), loader.state_dict()
    evaluation = feedline.torch.Loader(feedline.load("classification", [*config, "mode=eval", "batch_size=4"]))
    result["evaluated"] = len(evaluation), [features["record"].tolist() for features, _ in evaluation]
    """
    first, second = results = launch(tmp_path, 2, config, GROUPS["torch"], body, SCORE, MISSED)
    assert np.hstack([first["rows"], second["rows"]]).ravel().tolist() == unsharded(config, 8, 2)
    assert first["length"] == 4 and first["state"] == second["state"]
    assert [each["evaluated"][0] for each in results] == [len(each["evaluated"][1]) for each in results] == [4, 3]
    assert sorted(record for each in results for batch in each["evaluated"][1] for record in batch) == [*range(26)]
    assert_scored_once(results)
    assert [each["after_a_miss"] for each in results] == [[0, 1]] * 2
    rest, loader = [], feedline.torch.Loader(feedline.load("classification", [*config, "batch_size=2"]))
    for rank in range(3):  # as torchrun tells them
        monkeypatch.setenv("RANK", str(rank)), monkeypatch.setenv("WORLD_SIZE", "3")
        loader.load_state_dict(first["state"])
        rest.append([features["record"].tolist() for features, _ in loader])
    monkeypatch.undo()
    assert np.hstack(rest).ravel().tolist() == unsharded(config, 4, 7)[16:]


def test_jax_hosts_share_rows_under_their_own_loop_and_under_keras(tmp_path, config):
    needs("jax")
    body = """
    from jax.experimental import multihost_utils
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("rows",))
    sharding = jax.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    pipe = feedline.load("classification", [*config, "batch_size=4"])
    batches = itertools.islice(feedline.jax.batches(pipe, device=sharding), 2)
    result["rows"] = [multihost_utils.process_allgather(each["record"], tiled=True).tolist() for each, _ in batches]

    import keras
    keras.utils.set_random_seed(0)
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    record = keras.Input((), dtype="int32", name="record")
    model = keras.Model(record, keras.layers.Embedding(26, 1, embeddings_initializer="zeros")(record))
    model.compile(keras.optimizers.SGD(8.0), lambda truth, found: truth - found[:, 0])  # a weight counts a row's visits
    names = {"inputs": "record", "outputs": "classes", "verbose": 0}
    held_out = [feedline.load("classification", [*config, "mode=eval", f"batch_size={size}"]) for size in (4, 2)]
    result["loss"] = [float(feedline.keras.evaluate(model, each, **names)["loss"]) for each in held_out]
    feedline.keras.fit(model, pipe, steps=3, checkpoint_dir="run", **names)
    result["visits"] = np.asarray(model.weights[0].value.addressable_data(0))[:, 0].tolist()
    """
    results = launch(
        tmp_path,
        2,
        config,
        GROUPS["jax"],
        body,
        SCORE,
        'multihost_utils.sync_global_devices("end")',
        KERAS_BACKEND="jax",
    )
    for each in results:
        assert np.ravel(each["rows"]).tolist() == unsharded(config, 8, 2) and each["loss"] == [pytest.approx(12.5)] * 2
        assert each["visits"] == np.bincount(unsharded(config, 8, 3), minlength=26).tolist()
    assert_scored_once(results)


@pytest.mark.parametrize(("example", "count"), [("torch_distributed", 2), ("torch_lightning", 1)])
def test_a_killed_pytorch_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, example, count):
    needs("lightning")
    import torch

    config = ["data.demo_records=16", "image_size=[16,16]", f"batch_size={4 // count}", "threads=1"]
    group = GROUPS["torch"].replace("early =", "#") if count > 1 else ""
    run = f"\nsys.argv = ['', '{{}}', *config]\nrunpy.run_path({str(EXAMPLES / example)!r} + '.py')\n"
    # The first process runs unbroken, and is then killed in the second epoch of another run.
    again = group.replace("meeting", "second") + KILLED_AT.format(7)
    launch(tmp_path, count, config, group, run.format("whole"), again, run.format("broken"), status=-signal.SIGKILL)
    launch(tmp_path, count, config, group, run.format("broken"))
    whole, broken = (torch.load(tmp_path / name / ("last.ckpt" if count == 1 else "")) for name in ("whole", "broken"))
    steps, weights = ("global_step", "state_dict") if count == 1 else ("step", "network")
    assert whole[steps] == broken[steps] == 12
    torch.testing.assert_close(broken[weights], whole[weights], rtol=0, atol=0)


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_training_on_two_devices_gives_the_losses_of_one(tmp_path, backend):
    needs(backend)
    body = """
    from feedline.cli import main
    for name, devices in ("two", "[cpu:0,cpu:1]"), ("one", "1"):
        assert not main(["train", *config, f"train.devices={devices}", f"hydra.run.dir={name}"])
        result[name] = json.load(open(f"{name}/metrics.json"))
    assert main(["train", *config, "train.devices=[cpu:0,cpu:1]", "batch_size=3"]) and not main(["evaluate", "two"])
    """
    config = [
        "experiment=retinanet",
        "image_size=[32,32]",
        "target.anchors.levels=[3,3]",
        "data.demo_records=24",
        "data.split=train",
        "train.epochs=2",
        "batch_size=8",
    ]
    (found,) = launch(tmp_path, 1, config, body, KERAS_BACKEND=backend)
    for figure in "loss", "val_loss":
        assert found["two"][figure] == pytest.approx(found["one"][figure], rel=1e-4)
    assert found["one"]["loss"][1] < found["one"]["loss"][0] and found["two"]["counts"] == found["one"]["counts"]
    said = (tmp_path / "0.log").read_text()
    assert "Training on cpu:0, cpu:1." in said and "does not divide among 2 devices" in said
