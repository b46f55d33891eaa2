import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import numbered, write_records

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
PRIVATE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def in_private_network(scenario, tmp_path):
    """TensorFlow's servers listen on every interface, so they get a network of their own."""
    try:
        subprocess.run([*PRIVATE, "true"], check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("`unshare` and `ip` cannot make a private network here")
    files = write_records(tmp_path / "one.tfrecord", numbered(41))
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    command = [*PRIVATE, sys.executable, HERE / "private_network.py", scenario, files]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, env=os.environ | {"PYTHONPATH": path})
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_two_service_workers_deliver_each_step_once_and_to_its_own_pipeline(tmp_path):
    found = in_private_network("service", tmp_path)
    assert set(found["other"]) == {0, 1, 2}
    assert found["said"].count("grpc://localhost:5050 has no workers") == 1  # before they started
    assert None not in found["steps"] and len(set(found["steps"])) == 30


def test_two_training_processes_share_one_file_that_does_not_divide(tmp_path):
    first, second = in_private_network("multi_worker", tmp_path)
    assert len(first) == len(second) == 6
    assert [line.partition(",")[0] for line in first] == [line.partition(",")[0] for line in second]  # the same loss
    records = [record for line in first + second for record in json.loads(line.partition("records ")[2])]
    assert sorted(records) == [-1] * 7 + list(range(41))
