from collections import defaultdict

import keras
import numpy as np
import pytest

import feedline
import feedline.keras
import support

WIDE, TALL = (32, 64), (64, 32)
SHAPES = [TALL if n % 3 == 1 else WIDE for n in range(11)]  # 7 and 4


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    records = [
        support.detection([[4, 4, 40, 36]] * n, pixels=support.smooth_image(height * 3 // 2, width * 3 // 2, n))
        for n, (height, width) in enumerate(SHAPES)
    ]
    return support.write_records(tmp_path_factory.mktemp("buckets") / "a", records)


def load(files, *overrides, experiment="detection"):
    shapes = [] if any("padding.by" in each for each in overrides) else ["padding.shapes=[[32,64],[48,48],[64,32]]"]
    options = [f"data.files={files}", "image_size=[48,48]", "batch_size=4", "padding=buckets", *shapes]
    return feedline.load(experiment, [*options, *overrides])


@pytest.fixture(scope="module")
def pipe(files):
    return load(files)


@pytest.fixture(scope="module")
def steps(pipe):
    return [features for features, _ in support.batches(pipe, 22)]


def test_the_spec_is_open_only_where_the_used_buckets_differ(pipe):
    assert [tuple(features["image"].shape[1:3]) for features, _ in pipe.element_specs] == [WIDE, TALL]
    assert pipe.element_spec[0]["image"].shape.as_list() == [4, None, None, 3]
    assert pipe.element_spec[1]["boxes"].shape == (4, 16, 4)
    assert pipe.dataset().element_spec == pipe.element_spec


def test_each_row_of_a_bucket_comes_once_in_each_of_its_epochs(steps):
    seen = defaultdict(list)
    for features in steps:
        seen[features["image"].shape[1:3]].extend(features["record"].tolist())
    for shape, records in seen.items():
        members = [n for n, each in enumerate(SHAPES) if each == shape]
        epochs = np.reshape(records, (8, len(members)))  # both buckets have had the same number
        assert (np.sort(epochs) == members).all() and len(np.unique(epochs, axis=0)) > 2


@pytest.mark.slow
def test_a_later_start_and_shards_give_the_same_steps(pipe, steps):
    halves = [support.batches(pipe.shard(index, 2, batch_size=2), 6, start_step=5) for index in range(2)]
    for whole, (first, _), (second, _) in zip(steps[5:11], *halves, strict=True):
        np.testing.assert_array_equal(np.concatenate([first["image"], second["image"]]), whole["image"])


@pytest.mark.slow
def test_evaluation_fills_each_buckets_last_batch_and_anchors_follow_the_shape(files):
    pipe = load(files, "mode=eval", "batch_size=3", "target.anchors.levels=[3,4]", experiment="retinanet")
    batches = support.batches(pipe)
    records = [features["record"].tolist() for features, _ in batches]
    assert records == [[0, 2, 3], [5, 6, 8], [9, -1, -1], [1, 4, 7], [10, -1, -1]] and pipe.steps_per_epoch == 5
    for features, labels in batches:
        assert labels["anchor_classes_3"].shape[1:3] == tuple(side // 8 for side in features["image"].shape[1:3])
        assert not features["count_padded_pixels"].any()
        found = feedline.boxes_to_source(pipe.targets["anchors"].decode(labels)["boxes"], features["transform"])
        assert np.abs(found[features["record"] > 0, 0] - [4, 4, 40, 36]).max() < 0.01


@pytest.mark.slow
def test_a_picture_that_no_step_resizes_is_shrunk_into_its_bucket(files):
    pipe = load(files, "mode=eval", "~augment.scale_jitter", "padding.shapes=[[32,48]]")
    rows = support.rows(pipe, 1)
    np.testing.assert_allclose(rows["boxes"][1:3, 0], np.outer([1 / 3, 1 / 2], [4, 4, 40, 36]), atol=1e-4)
    assert rows["count_padded_pixels"][1:3].tolist() == [32 * 32, 8 * 48]


@pytest.mark.slow
def test_by_length_a_row_goes_to_the_shortest_bucket_that_holds_it(files):
    pipe = load(files, "mode=eval", "padding.by=instances", "padding.lengths=[9,3]", "target.one_hot={}")
    batches = support.batches(pipe)
    assert [labels["one_hot"].shape[1] for _, labels in batches] == [3, 9, 9]
    assert [labels["num_instances"].tolist() for _, labels in batches] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 9, 0]]
    assert batches[2][0]["count_clipped_instances"].tolist() == [0, 0, 1, 0]


def test_default_lengths_are_the_quartiles(files):
    pipe = load(files, "mode=eval", "padding.by=instances", "padding.multiple=2")
    assert [labels["boxes"].shape[1] for _, labels in pipe.element_specs] == [2, 6, 8, 10]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("padding.by=instance", r"padding\.by: .*Did you mean 'instances'"),
        ("padding.lengths=[4]", r"padding\.lengths: has no use"),
        ("padding.shapes=[[32,32],[48,48],[64,64]]", r"padding\.shapes: \[48, 48\] would never be used.*aspect ratio"),
    ],
)
def test_mistakes_name_their_key(files, override, message):
    with pytest.raises(feedline.ConfigError, match=message):
        load(files, override)


def test_a_stored_run_keeps_its_rows_under_two_shapes_of_one_ratio(files):
    twice = load(files, "data.earlier_rules=true", "padding.shapes=[[32,64],[64,128],[64,32]]")
    assert twice.state(1)["fingerprint"]["the number of rows"] == 7
    assert [tuple(features["image"].shape[1:3]) for features, _ in twice.element_specs] == [WIDE, TALL]


def test_steps_that_leave_buckets_nothing_to_do_are_named(files, caplog):
    load(files, "mode=eval", "augment=null", "augment.center_crop.size=[16,16]")
    assert "only the shape [48, 48] is used" in caplog.text and "brings every picture to [16, 16]" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(("finish", "jit"), [("host", False), ("device", True)])
def test_keras_fits_and_validates_across_shapes(files, finish, jit, capsys):
    image = keras.Input((None, None, 3), name="image")
    count = keras.layers.Dense(1)(keras.layers.GlobalAveragePooling2D()(image))
    model = keras.Model({"image": image}, {"num_instances": count})
    model.compile("sgd", {"num_instances": "mse"}, jit_compile=jit)
    train, validation = (load(files, f"finish={finish}", f"mode={mode}") for mode in ("train", "eval"))
    history = feedline.keras.fit(model, train, 2, validation, verbose=2)
    assert history.counts["rows"] == 24 and history.history["val_loss"][1] < history.history["val_loss"][0]
    assert "% padding" in capsys.readouterr().out
