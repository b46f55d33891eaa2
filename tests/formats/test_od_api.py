import json
import logging

import numpy as np
import pytest
import scipy.io
import tensorflow as tf

import feedline
import support
from feedline.config.settings import Settings
from feedline_plugins.formats.label_map import LabelMap
from feedline_plugins.formats.od_api.densepose import DensePose, read_table
from feedline_plugins.formats.od_api.format import OdApi

MASK, TEXT, LABEL = "image/object/mask", "image/object/class/text", "image/object/class/label"
TWO = [(9, 6, 45, 30), (60, 30, 84, 54)]
PETS_MAP = "item { id: 1 name: 'cat' }\nitem { id: 2 name: '/m/2' display_name: 'dög' }\n"


class Records:
    """What a format asks of a Survey, without the cost of a pipeline."""

    settings = Settings()

    def __init__(self, records):
        self.all = [record if isinstance(record, bytes) else support.proto(record) for record in records]
        self.schema = feedline.Schema({}, self.records)

    def records(self, count):
        return self.all[:count]

    def measure_records(self, function):
        return np.array([function(feedline.Record(tf.constant(record))) for record in self.all])


def read(*records, part=0, mode="eval", **options):
    """The example of the last record."""
    data = Records(records)
    return OdApi(**options).prepare(data)(feedline.Record(tf.constant(data.all[-1]), Settings(mode=mode), part))


@pytest.fixture
def label_map(tmp_path):
    def write(text=PETS_MAP, encoding="utf-8"):
        (tmp_path / "{map}.pbtxt").write_bytes(text.encode(encoding))
        return str(tmp_path / "{map}.pbtxt")

    return write


def two_masks():
    masks = np.zeros((2, 60, 90), np.uint8)
    masks[0, 6:30, 9:45], masks[1, 30:54, 60:84] = 1, 255
    return masks


@pytest.mark.parametrize(
    "store", [lambda masks: list(map(support.encoded, masks)), lambda masks: masks / 255, lambda masks: masks]
)
def test_masks_are_told_apart_by_their_stored_type(store):
    empty, full = support.detection([]), support.detection(TWO, **{MASK: store(two_masks())})
    np.testing.assert_array_equal(read(empty, empty, full, load=("masks",))["masks"], two_masks() > 0)
    assert read(full, empty, load=("masks",))["masks"].shape == (0, 60, 90)


def test_the_mask_of_a_dropped_instance_is_never_decoded():
    whole, cut = (support.encoded(mask) for mask in two_masks())
    example = read(support.detection(TWO, **{MASK: [whole, cut[:40]]}), load=("masks",))
    with pytest.raises(feedline.RecordError, match="cannot be decoded"):
        example.render()
    cropped = example.warp([[1, 0, 0], [0, 1, 0]], (40, 50)).settle().render()
    np.testing.assert_array_equal(cropped["masks"], two_masks()[:1, :40, :50])


def dense(num=(1, 0), part_index=(3,), x=(0.2,)):
    values = {"num": num, "part_index": part_index, "x": x, "y": [0.2], "u": [0.5], "v": [0.5]}
    return {f"image/object/densepose/{key}": list(value) for key, value in values.items()}


@pytest.mark.parametrize(
    ("load", "stored", "message"),
    [
        ("masks", {}, "0 masks for 2 objects"),
        ("masks", {MASK: [support.encoded(mask.T.copy()) for mask in two_masks()]}, "90 × 60 .* 60 × 90"),
        ("masks", {MASK: [support.encoded(mask, "JPEG") for mask in two_masks()]}, "no PNG"),
        ("masks", {MASK: [support.encoded(mask.astype(np.uint16)) for mask in two_masks()]}, "8 bits"),
        ("masks", {MASK: np.ones(7)}, "7 values, which are not 2 masks"),
        ("is_crowd", {"image/object/is_crowd": [1]}, "is_crowd.*1 values for 2 objects"),
        ("weights", {"image/object/weight": [1.0, np.nan]}, "nan is not finite"),
        ("densepose", dense(num=[1, 1]), r"\[1, 1\] do not add up to the 1 points"),
        ("densepose", dense(part_index=[24]), "24 is not 0 to 23"),
        ("densepose", dense(x=[31.0]), "densepose/x.*31.0 is not between"),
        ("image_classes", {"image/class/label": [0]}, "image/class/label.*id 0 is below 1"),
        ("context_features", {"image/context_features": np.ones(5), "image/context_feature_length": 2}, "5 values"),
        ("additional_channels", {"image/additional_channels/encoded": support.encoded(two_masks()[0, :9])}, "9 × 90"),
    ],
)
def test_a_bad_field_is_named(load, stored, message):
    with pytest.raises(feedline.RecordError, match=message):
        read(support.detection(TWO, **stored), load=(load,)).render()


def test_a_stated_size_must_be_the_images():
    with pytest.raises(feedline.RecordError, match=r"states the height and width \[90, 60\]"):
        read(support.detection(**{"image/height": 90, "image/width": 60}))


def test_absent_fields_get_their_defaults():
    example = read(support.detection(TWO, [2, 1]), load=("is_crowd", "weights", "multiclass_scores", "densepose"))
    assert example["is_crowd"].numpy().tolist() == [0, 0]
    assert example["weights"].numpy().tolist() == [1, 1]
    assert example["multiclass_scores"].numpy().tolist() == [[0, 0, 1], [0, 1, 0]]
    assert example["densepose"].shape == (2, 0, 5)


@pytest.mark.parametrize(("name", "message"), [("mask", "Did you mean 'masks'"), ("context_features", "hold no")])
def test_what_cannot_be_loaded_is_refused(name, message):
    with pytest.raises(feedline.ConfigError, match=message):
        read(support.detection(), load=(name,))


def test_demo_records_carry_what_is_loaded():
    options = {"load": ("masks", "densepose", "additional_channels", "context_features", "image_classes")}
    example = read(*OdApi(**options).samples(2, np.random.default_rng(0)), **options)
    assert example.length("instances") > 0
    for (left, top, right, bottom), mask in zip(np.int32(np.round(example["boxes"])), example["masks"], strict=True):
        assert np.sum(mask) == np.sum(mask[top:bottom, left:right]) > 0
    assert example["additional_channel_0"].shape == (*example["image"].shape[:2], 1)


def classes(path, ids, texts, **options):
    return read(support.detection(TWO, **{LABEL: ids, TEXT: texts}), label_map=path, **options)["classes"].numpy()


def test_classes_come_from_texts_or_ids(label_map):
    for ids, texts in ([], ["dög", "cat"]), ([2, 1], []), ([2, 1], ["/m/2", ""]), ([2, 1], ["dög", "cat"]):
        assert classes(label_map(), ids, texts).tolist() == [2, 1]


def test_ids_that_disagree_with_their_texts_are_a_fault(label_map):
    with pytest.raises(feedline.RecordError, match=r"id 0 is stored beside the text 'cat', which has the id 1"):
        classes(label_map(), [0, 1], ["cat", "dög"])
    assert classes(label_map(), [0, 1], ["cat", "dög"], class_source="text").tolist() == [1, 2]
    assert classes(label_map(), [2, 1], ["cat", "dög"], class_source="id").tolist() == [2, 1]


def test_an_unknown_text_is_a_fault_or_dropped_and_counted(label_map):
    record = support.detection(TWO, [7, 1], **{TEXT: ["fox", "cat"], "image/object/weight": [0.5, 2.0]})
    with pytest.raises(feedline.RecordError, match=r"'fox' is not in .*map"):
        read(record, label_map=label_map())
    example = read(record, label_map=label_map(), unknown_classes="drop", load=("weights",))
    assert (example["weights"].numpy().tolist(), int(example.counts["dropped_instances"])) == ([2], 1)


def test_a_text_of_two_items_means_the_stored_id_or_else_the_larger(label_map):
    path = label_map("item { id: 1 name: 'a' display_name: 'bat' } item { id: 2 name: 'b' display_name: 'bat' }")
    assert classes(path, [1, 2], ["bat", "bat"]).tolist() == [1, 2]
    assert classes(path, [], ["bat", "a"]).tolist() == [2, 1]


def test_the_hierarchy_repeats_objects_and_spreads_image_classes(label_map):
    kin = {1: "descendant_ids: [2, 3]", 2: "ancestor_ids: 1 descendant_ids: 3", 3: "ancestor_ids: [2, 1]"}
    kin |= {4: "descendant_ids: 5", 5: "ancestor_ids: 4", 6: ""}
    path = label_map("".join(f"item {{ id: {id} name: 'c{id}' {text} }}" for id, text in kin.items()))
    options = {"label_map": path, "expand_hierarchy": True, "load": ("image_classes", "image_confidences")}
    stored = {"image/class/label": [2, 4], "image/class/confidence": [1.0, 0.0]}
    example = read(support.detection(TWO, [3, 6], **stored), **options)
    assert example["classes"].numpy().tolist() == [3, 2, 1, 6]
    np.testing.assert_allclose(example["boxes"], [TWO[0]] * 3 + [TWO[1]], atol=1e-4)
    assert example["image_classes"].numpy().tolist() == [1, 1, 0, 1, 1, 0]
    assert example["image_confidences"].numpy().tolist() == [1, 1, 0, 0, 0, 0]
    assert read(support.detection([]), **options)["boxes"].shape == (0, 4)
    with pytest.raises(feedline.ConfigError, match="ancestor_ids"):
        read(support.detection(), expand_hierarchy=True)


def test_label_maps_as_editors_save_them(label_map, caplog, monkeypatch):
    clean = LabelMap.read(label_map())
    assert LabelMap.read(label_map(f"# pets\n\n{PETS_MAP}".replace("\n", "\r\n"), "utf-8-sig")) == clean
    monkeypatch.setattr(logging.getLogger("feedline"), "propagate", True)
    merged = LabelMap.read(label_map(PETS_MAP + "item { id: 1 name: 'kitten' }"))
    assert (merged.ids["kitten"], merged.names) == (1, clean.names)
    assert "ids [1] to several items" in caplog.text


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [(PETS_MAP, "utf-16", "UTF-8"), ("", "utf-8", "holds no"), ("item { id: 0 name: 'a' }", "utf-8", "start at 1")],
)
def test_bad_label_maps_are_refused(label_map, text, encoding, message):
    with pytest.raises(feedline.ConfigError, match=message):
        LabelMap.read(label_map(text, encoding))


def sequence(**changes):
    """Three frames with 1, 0 and 2 boxes. Frame n is grey level n."""
    lists = {
        "image/encoded": [support.encoded(np.full((20, 40, 3), n, np.uint8)) for n in range(3)],
        "image/source_id": ["a", "b", "c"],
        **{f"region/bbox/{side}": [[0.25], [], [0.25, 0.5]] for side in ("xmin", "ymin")},
        **{f"region/bbox/{side}": [[0.5], [], [0.75, 1.0]] for side in ("xmax", "ymax")},
        "region/label/index": [[1], [], [4, 2]],
        "region/label/confidence": [[0.5], [], [0.25, 1.0]],
        "region/is_annotated": [1, 0, 1],
        **changes,
    }
    steps = {key: tf.train.FeatureList(feature=map(support.feature, values)) for key, values in lists.items() if values}
    return tf.train.SequenceExample(feature_lists={"feature_list": steps}).SerializeToString()


def test_a_frame_of_a_sequence():
    last, middle = (read(sequence(), part=part, load=("weights",)) for part in (2, 1))
    assert last["boxes"].numpy().tolist() == [[10, 5, 30, 15], [20, 10, 40, 20]]
    assert (last["classes"].numpy().tolist(), last["weights"].numpy().tolist()) == ([4, 2], [0.25, 1])
    assert (last["source_id"], last["is_annotated"], np.max(last["image"])) == ("c", 1, 2)
    assert (middle["boxes"].shape, middle["is_annotated"], middle.fields["classes"].count) == ((0, 4), 0, 4)
    bare = sequence(**{"region/is_annotated": None, "region/label/confidence": None})
    chosen = read(bare, mode="train", frame=2, load=("weights",))
    assert (chosen["weights"].numpy().tolist(), chosen["is_annotated"]) == ([1, 1], 1)


def test_faults_of_a_sequence_name_its_own_keys():
    with pytest.raises(feedline.RecordError, match=r"region/bbox/xmax.*2 steps for 3 frames"):
        read(sequence(**{"region/bbox/xmax": [[0.5], [0.75, 1.0]]}))
    with pytest.raises(feedline.RecordError, match=r"3 frames, so none for `format.frame=3`"):
        read(sequence(), mode="train", frame=3)


@pytest.mark.slow
def test_training_draws_a_frame_anew_in_each_epoch(tmp_path):
    pipe = support.small(support.write_records(tmp_path / "clip", [sequence()]), "~target.normalize", "padding=fit")
    assert pipe.rows == 1
    assert set(support.rows(pipe, 6)["image"].max((1, 2, 3))) == {0, 1, 2}


def stored(path, kind=tf.train.Example):
    return [kind.FromString(record.numpy()) for record in tf.data.TFRecordDataset(str(path))]


def corners(features):
    return np.array(
        [features[f"image/object/bbox/{side}"].float_list.value for side in ("xmin", "ymin", "xmax", "ymax")]
    ).T


def assert_letterboxed(rows, path, size):
    records = [example.features.feature for example in stored(path)]
    assert rows["record"][rows["record"] >= 0].tolist() == list(range(len(records)))
    for row, features in enumerate(records):
        sides = np.array([features[f"image/{side}"].int64_list.value[0] for side in ("width", "height")])
        boxes = corners(features) * np.tile(np.round(sides * size / sides.max()), 2)
        assert rows["num_instances"][row] == len(boxes)
        np.testing.assert_allclose(rows["boxes"][row, : len(boxes)], boxes, atol=1e-3)
        assert rows["classes"][row, : len(boxes)].tolist() == features[LABEL].int64_list.value


def test_pets_boxes_equal_an_independent_parse(samples):
    path, names = samples / "od_api/pets_examples.record", samples / "od_api/label_maps/pet_label_map.pbtxt"
    pipe = feedline.load("detection", [f"data.files={path}", f"format.label_map={names}", "mode=eval", "batch_size=5"])
    assert set(pipe.element_spec[1]) == {"boxes", "classes", "num_instances"}
    assert_letterboxed(support.rows(pipe), path, 640)


def test_cvat_records_read_their_images_by_name(samples):
    folder = samples / "voc_cvat"
    path = folder / "tfrecord_format/default.tfrecord"
    options = [f"data.files={path}", f"format.label_map={path.parent}/label_map.pbtxt", "image_size=[61,61]"]
    rows = support.rows(feedline.load("detection", [*options, "mode=eval", f"data.image_dir={folder}/images"]))
    assert_letterboxed(rows, path, 61)
    assert rows["num_instances"].sum() == 273
    with pytest.raises(feedline.RecordError, match=r"data\.image_dir"):
        read(stored(path)[0].SerializeToString())


@pytest.mark.slow
def test_serengeti_gives_every_frame(samples):
    path = samples / "od_api/snapshot_serengeti_sequence_examples.record"
    names = f"format.label_map={samples}/od_api/label_maps/snapshot_serengeti_label_map.pbtxt"
    options = ["format.load=[context_features]", "padding.sizes.context=20", "image_size=[48,64]", "mode=eval"]
    rows = support.rows(feedline.load("od_api", [f"data.files={path}", names, "batch_size=5", *options]))
    (record,) = stored(path, tf.train.SequenceExample)
    lists = record.feature_lists.feature_list
    context = np.reshape(record.context.feature["image/context_features"].float_list.value, (16, 2057))
    assert rows["num_groundtruth_boxes"].tolist() == [1, 0, 2, 0, 0, 0, 1, 1, 0, 1]
    assert rows["valid_context_size"].tolist() == [16] * 10
    for frame, count in enumerate(rows["num_groundtruth_boxes"]):
        sides = [
            lists[f"region/bbox/{side}"].feature[frame].float_list.value for side in ("ymin", "xmin", "ymax", "xmax")
        ]
        np.testing.assert_allclose(rows["groundtruth_boxes"][frame, :count], np.transpose(sides), atol=1e-6)
        ids = rows["groundtruth_classes"][frame, :count].argmax(-1) + 1
        assert ids.tolist() == lists["region/label/index"].feature[frame].int64_list.value
        np.testing.assert_array_equal(rows["context_features"][frame, :16], context)


def test_datumaro_records_load_and_their_id_0_is_reported(samples):
    folder = samples / "datumaro/tf_detection_api_dataset"
    train, val, test = (stored(folder / f"{name}.tfrecord")[0].SerializeToString() for name in ("train", "val", "test"))
    for options in {}, {"label_map": str(folder / "label_map.pbtxt")}:
        assert read(val, **options)["classes"].numpy().tolist() == [4]
        assert read(test, **options)["boxes"].shape == (0, 4)
        assert read(train, first_class=0, **options)["classes"].numpy().tolist() == [3, 4, 0]
        with pytest.raises(feedline.RecordError, match="id 0 is below 1"):
            read(train, **options)
    with pytest.raises(feedline.DataError, match=r"train\.tfrecord, record 0.*class/label.*id 0 is below 1"):
        feedline.load("od_api", [f"data.files={folder}/train.tfrecord"])


def test_all_ten_label_maps_load(samples):
    paths = sorted((samples / "od_api/label_maps").glob("*.pbtxt"))
    assert len(paths) == 10
    for path in paths:
        labels = LabelMap.read(str(path))
        assert len(labels.names) == sum(line.startswith("item") for line in path.read_text().splitlines())
        items = [item for item in labels.items if item.id > 0]
        ids, texts = [item.id for item in items], [item.display_name or item.name for item in items]
        example = read(support.detection(TWO[:1] * len(ids), ids, **{TEXT: texts}), label_map=str(path))
        assert example["classes"].numpy().tolist() == ids


def test_a_real_person_is_mirrored_through_the_real_table(samples):
    path = samples / "densepose/UV_symmetry_transforms.mat"
    person, tables = json.loads((samples / "densepose/demo_dp_single_ann.json").read_text()), scipy.io.loadmat(path)
    lines = np.float32([person[key] for key in "xyUVI"]).T
    once = DensePose(lines[None], table=read_table(str(path))).mirror()
    for (_, _, u, v, part), mirrored in zip(lines, once.value[0].numpy(), strict=True):
        expected = [tables[f"{name}_transforms"][0, int(part) - 1][int(v * 256), int(u * 256)] / 255 for name in "UV"]
        np.testing.assert_allclose(mirrored[2:4], expected, atol=1e-6)
    twice = once.mirror().value[0].numpy()
    np.testing.assert_array_equal(twice[:, 4], lines[:, 4])
    assert np.median(np.abs(twice[:, 2:4] - lines[:, 2:4])) < 0.01


def test_densepose_fields_of_different_lengths_join():
    short, long = (DensePose(np.ones((1, points, 5), np.float32)) for points in (1, 3))
    assert short.concat("instances", [long]).outputs("dp")["dp_num"].numpy().tolist() == [1, 3]


def test_a_file_that_is_no_densepose_table_is_refused(label_map):
    with pytest.raises(feedline.ConfigError, match="no readable UV_symmetry"):
        read_table(label_map())
