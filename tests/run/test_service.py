"""What a pipeline asks of the data service. `tests/processes` has the tests with real servers."""

import socket

import pytest
import tensorflow as tf

import feedline
from feedline.engine.run import service
from support import NUMBER_FORMAT, rows, write_records


@pytest.fixture
def port():
    """A port of this test's own. Nothing answers there until it is told to listen."""
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        yield own


@pytest.fixture
def numbers(tmp_path, port):
    def load(count=8, **keys):
        files = write_records(tmp_path / f"{count}.tfrecord", [{"number": n} for n in range(count)])
        address = {"address": f"grpc://127.0.0.1:{port.getsockname()[1]}", "job_name": "job"}
        return feedline.Pipeline({"data": {"files": files}, "format": NUMBER_FORMAT, "service": address} | keys)

    return load


def test_only_pipelines_of_the_same_batches_share_a_job(numbers, port, monkeypatch):
    jobs = []
    monkeypatch.setattr(
        tf.data.experimental.service, "distribute", lambda *_, job_name: jobs.append(job_name) or (lambda same: same)
    )
    monkeypatch.setattr(service, "_lacks_workers", lambda address: False)
    port.listen()
    numbers().dataset()
    for pipe in (same := numbers(threads=1)), same.shard(0, 2), same.shard(1, 2), same.shard(0, 1, batch_size=2):
        pipe.dataset()
    numbers(seed=1).dataset()
    numbers(count=4).dataset()
    assert jobs[0] == jobs[1] and len(set(jobs)) == 6 and all(job.startswith("job-") for job in jobs)


def test_each_evaluation_gets_all_rows_whatever_becomes_of_the_service(numbers):
    pipe = numbers(mode="eval", batch_size=4)
    assert [rows(pipe)["number"].tolist() for _ in range(2)] == [list(range(8))] * 2


def test_a_missing_dispatcher_is_named(numbers, port, monkeypatch):
    monkeypatch.setattr(service, "_PATIENCE_SECONDS", 0)
    with pytest.raises(feedline.ConfigError, match=rf"service\.address: .* grpc://127.0.0.1:{port.getsockname()[1]} "):
        numbers().dataset()
