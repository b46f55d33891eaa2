"""Every container, as its own library writes it, gets all that TFRecord has."""

import shlex

import numpy as np
import pytest

import feedline
from container_support import CONTAINERS, HEIGHT, NAMES, SPLITS, WIDTH, boxes_of, classes_of, picture, write_dataset
from support import rows, write_records

pytestmark = pytest.mark.slow
SMALL = [f"image_size=[{HEIGHT},{WIDTH}]", "batch_size=3"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: write_dataset(name, tmp_path_factory.mktemp(name), boxes=True) for name in CONTAINERS}


# The kit streams and resumes every source, so one container stands for all in that.
@pytest.mark.parametrize(("container", "read"), [*((each, "random") for each in CONTAINERS), ("parquet", "stream")])
def test_the_validation_split_has_the_right_boxes(folders, container, read):
    pipe = feedline.load("detection", [f"data.files={folders[container]}", "mode=eval", f"data.read={read}", *SMALL])
    found = rows(pipe)
    assert sorted(found["record"]) == list(range(6))
    for record, boxes, classes, count in zip(
        *map(found.get, ["record", "boxes", "classes", "num_instances"]), strict=True
    ):
        number = SPLITS["validation"][record]
        np.testing.assert_allclose(boxes[:count], np.reshape(boxes_of(number), (-1, 4)), atol=1e-4)
        assert classes[:count].tolist() == classes_of(number)
    names = dict(enumerate(NAMES)) if container.startswith(("tfds", "parquet")) else {}
    assert pipe.survey.field("classes").names == names and pipe.survey.class_count() == 3


def test_a_shard_of_mosaics_resumes_exactly(folders):
    overrides = [f"data.files={folders['webdataset']}", "augment=mosaic", *SMALL]
    pipe = feedline.load("detection", overrides).shard(1, 2)
    whole, resumed = rows(pipe, 4), rows(pipe.resume(pipe.state(3)), 1)
    for name, values in resumed.items():
        np.testing.assert_array_equal(values, whole[name][-len(values) :])


@pytest.mark.parametrize("container", CONTAINERS)
def test_inspect_prints_a_command_that_works(container, command, tmp_path):
    status, printed = command("inspect", write_dataset(container, tmp_path / "data"))
    suggested = shlex.split(printed.partition("Start with:")[2].strip().splitlines()[0])
    assert status == 0 and "experiment=classification" in suggested
    assert command(*suggested[1:], *SMALL)[0] == 0


def test_inspect_sees_boxes_where_the_source_suggests_nothing(command, tmp_path):
    records = [{"image": picture(n), "boxes": boxes_of(1), "labels": [n]} for n in range(3)]
    assert "experiment=detection" in command("inspect", write_records(tmp_path / "a.tfrecord", records))[1]


def test_containers_mix(folders):
    mix = [f"data.mix.{name}.files={folders[name]}" for name in ("tfds", "webdataset", "parquet")]
    found = rows(feedline.load("detection", [*mix, *SMALL]), 12)
    assert sorted(found["record"]) == list(range(36))
