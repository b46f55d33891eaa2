"""Folders of TensorFlow Datasets. `test_containers.py` reads those that the library itself writes."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import feedline
from container_support import all_values, fingerprint, to_ram
from support import index_of, rows, write_records


@pytest.fixture
def version(tmp_path):
    (folder := tmp_path / "pets" / "1.0.0").mkdir(parents=True)
    template = "{SPLIT}_{SHARD_INDEX}"
    splits = [{"name": "train", "shardLengths": ["2", "1"]}]
    splits.append({"name": "extra", "shardLengths": ["1"], "filepathTemplate": template})
    pair = {"tuple": {"items": [{"featureKey": "photo"}, {"featureKey": "kind"}]}}
    (folder / "dataset_info.json").write_text(json.dumps({"name": "pets", "splits": splits, "supervisedKeys": pair}))
    features = {"photo": {"image": {}}, "mask": {"image": {}}}
    features |= {name: {"classLabel": {"numClasses": "2"}} for name in ("kind", "label")}
    (folder / "features.json").write_text(json.dumps({"featuresDict": {"features": features}}))
    (folder / "kind.labels.txt").write_bytes("cat\r\némeu\r\n".encode())
    for name, numbers in ("00000", [0, 1]), ("00001", [2]):
        write_records(folder / f"pets-train.tfrecord-{name}-of-00002", [{"number": n} for n in numbers])
    write_records(folder / "extra_00000", [{"number": 3}])
    return folder


def test_the_metadata_gives_splits_and_layout(version):
    for path in version, version.parent, version / "dataset_info.json", to_ram(version):
        index = index_of(path, split="train")
        assert all_values(index) == [{"number": [n]} for n in range(3)] and index.has_ops
        assert fingerprint(index) == fingerprint(index_of(f"{version}/pets-train*"))
        classes = {"key": "kind", "kind": "classes", "names": ["cat", "émeu"]}
        assert index.source.layout() == {"image": {"key": "photo", "kind": "image"}, "classes": classes}
        assert index.experiment == "classification"
    assert all_values(index_of(version, split="extra")) == [{"number": [3]}]


def test_a_shard_with_another_count_is_named(version):
    write_records(version / "pets-train.tfrecord-00000-of-00002", [{"number": 0}])
    with pytest.raises(feedline.DataError, match=r"00000-of-00002 holds 1 records, but .*info\.json states 2"):
        index_of(version)


def test_doubtful_folders_are_refused(version):
    shutil.copytree(version, version.with_name("2.0.0"))
    with pytest.raises(feedline.DataError, match=r"1\.0\.0, .*2\.0\.0\. Name the folder of one version"):
        index_of(version.parent)
    (info := version / "dataset_info.json").write_text(info.read_text()[:-1] + ', "fileFormat": "riegeli"}')
    with pytest.raises(feedline.DataError, match="is stored as riegeli"):
        index_of(version)
    info.write_text(info.read_text()[:40])
    with pytest.raises(feedline.DataError, match=r"dataset_info\.json cannot be read"):
        index_of(version)


def test_the_absent_shard_of_mnist_is_named(samples):
    with pytest.raises(feedline.DataError, match=r"mnist-train\.tfrecord-00000-of-00001"):
        feedline.load("classification", [f"data.files={samples}/tfds_mnist"])


@pytest.mark.slow
def test_mnist_has_the_right_labels(samples):
    overrides = [f"data.files={samples}/tfds_mnist", "mode=eval", "image_size=[28,28]", "batch_size=500"]
    pipe = feedline.load("classification", overrides)
    stored = tf.data.TFRecordDataset(f"{samples}/tfds_mnist/mnist-test.tfrecord-00000-of-00001").batch(10_000)
    wanted = tf.io.parse_example(next(iter(stored)), {"label": tf.io.FixedLenFeature([], tf.int64)})["label"]
    np.testing.assert_array_equal(rows(pipe)["classes"], wanted)
    assert len(wanted) == 10_000 and pipe.survey.class_count() == 10
