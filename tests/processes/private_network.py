"""Scenarios that open ports. The test starts this file inside a network namespace that has only loopback."""

import gc
import io
import json
import logging
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def start(stack, script, *arguments, **environment):
    command = [sys.executable, EXAMPLES / script, *arguments]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def service(stack, files):
    servers = [start(stack, "data_service.py", "dispatcher", "5050")]
    from support import numbered, rows, small, write_records

    logging.getLogger("feedline").addHandler(logging.StreamHandler(said := io.StringIO()))
    assert servers[0].stdout.readline() == "ready\n"
    small(files, remote := "service.address=grpc://localhost:5050").dataset()
    servers += [start(stack, "data_service.py", "worker", "localhost:5050", "localhost") for _ in range(2)]
    assert [server.stdout.readline() for server in servers[1:]] == ["ready\n"] * 2
    live = iter(small(files, remote, "service.job_name=job").dataset())
    next(live)
    few = write_records(f"{files}.few", numbered(3))
    other = rows(small(few, remote, "service.job_name=job"), 3)
    many, mosaic = write_records(f"{files}.many", numbered(70)), "augment.mosaic={}"  # enough rows to be vectorized
    local = rows(small(many, mosaic, "padding.max_instances=4", "renderer=graph"), 200)
    served = rows(small(many, mosaic, "padding.max_instances=4", remote), 30)
    made_here = {image.tobytes(): number for number, image in enumerate(local["image"].reshape(200, -1))}
    steps = [made_here.get(image.tobytes()) for image in served["image"].reshape(30, -1)]
    return {"other": other["record"].tolist(), "steps": steps, "said": said.getvalue()}


def multi_worker(stack, files):
    cluster = {"worker": ["localhost:5060", "localhost:5061"]}
    overrides = [f"data.files={files}", "image_size=[32,48]", "batch_size=4", "mode=eval"]
    configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in range(2)]
    workers = [start(stack, "multi_worker.py", *overrides, TF_CONFIG=config) for config in configs]
    return [worker.communicate(timeout=240)[0].splitlines() for worker in workers]


if __name__ == "__main__":
    gc.disable()  # it would spend seconds on TensorFlow's modules
    with ExitStack() as stack:
        print(json.dumps(globals()[sys.argv[1]](stack, sys.argv[2])))
