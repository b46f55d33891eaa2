import shutil

import numpy as np
import pytest
import tensorflow as tf

import feedline
import lidar_support
import support
from feedline.data.writing import write_conversion
from feedline_plugins.formats.kitti.format import Kitti as Format
from feedline_plugins.sources.lidar.kitti import Kitti
from importer_support import CALIBRATION, kitti, records, tree
from importer_support import KITTI_LABEL as LABEL


@pytest.fixture
def raw(tmp_path):
    return tree(tmp_path / "raw", kitti("a"))


@pytest.fixture(scope="module")
def real(samples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kitti") / "records"
    write_conversion(Kitti(), Kitti()(samples / "kitti/training"), folder)
    return folder


def test_boxes_reach_the_lidar_frame(raw):
    (record,), conversion = records(Kitti(), raw)
    example = Format()(feedline.Record(tf.constant(record)))
    wanted = [[20.5, -2, -0.95, 4.2, 1.8, 1.5, -0.3 - np.pi / 2], lidar_support.NO_3D]
    np.testing.assert_allclose(example["bboxes_3d"], wanted, atol=1e-5)
    assert example["points_xyz"].numpy().tolist() == [[1, 2, 3]]
    assert conversion.notes == {"points with NaN or infinity, left out": 1}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LABEL.replace("\n", "\r\n"),
        "\n" + LABEL.replace(" ", " \t") + "\n\n",
        LABEL.lower(),
        LABEL.replace("\n", " 0.9\n"),
    ],
)
def test_label_files_as_people_save_them(raw, text):
    clean = records(Kitti(), raw)[0]
    (raw / "label_2/a.txt").write_bytes(text.encode())
    assert records(Kitti(), raw)[0] == clean


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("label_2/a.txt", LABEL.replace(" ", ","), "a.txt, line 1 has 1 value"),
        ("label_2/a.txt", LABEL.replace("1.5", "1,5"), "line 1: '1,5' is not a finite number"),
        ("label_2/a.txt", LABEL.replace("10 12 40", "40 12 10"), "line 1: the 2D box"),
        ("calib/a.txt", CALIBRATION.replace("P2", "P1"), "a.txt has no line `P2:`"),
        ("velodyne/a.bin", "x" * 20, "a.bin has 20 bytes"),
        ("velodyne/b.bin", "", "calib/b.txt is missing"),
    ],
)
def test_a_fault_names_its_file(raw, name, content, message):
    (raw / name).write_text(content)
    with pytest.raises(feedline.DataError, match=message):
        records(Kitti(), raw)[0]


def test_the_command_converts_a_listed_part_of_an_unlabelled_set(raw, command):
    shutil.rmtree(raw / "label_2")
    (raw / "velodyne/b.bin").write_bytes(b"")
    (raw / "test.txt").write_text("a\n")
    status, printed = command("convert", "kitti", raw, "out", "--split", raw / "test.txt", "--no-images")
    assert not status
    assert all(part in printed for part in ("Wrote 1 records", "without `label_2`: 1", "format.image=false"))


def test_real_frames_give_the_known_pedestrian(real):
    overrides = [f"data.files={real}", "mode=eval", "batch_size=2", "augment.count_points={}"]
    rows = support.rows(feedline.load("kitti", overrides))
    wanted = [8.7314, -1.8559, -0.6547, 1.20, 0.48, 1.89, -1.5808]
    np.testing.assert_allclose(rows["bboxes_3d"][0, 0], wanted, atol=1e-4)
    assert (rows["image"].shape, rows["points_xyz"].shape) == ((2, 512, 1382, 3), (2, 128500, 3))
    counts = lidar_support.inside(rows["points_xyz"][1], rows["bboxes_3d"][1, :7]).sum(1)
    assert rows["bboxes_3d_num_points"][1, :7].tolist() == counts.tolist()
    assert counts[:3].all()
    corners = rows["bboxes3d_proj_to_image_plane"][1, :3, :, ::-1]
    np.testing.assert_allclose(np.c_[corners.min(1), corners.max(1)], rows["bboxes"][1, :3], atol=3)


@pytest.mark.slow
def test_full_scans_give_the_reference_pillars_in_little_memory(real, samples):
    pipe = feedline.load(
        "kitti_pillars", [f"data.files={real}", "mode=eval", "batch_size=2", "augment.keep_in_camera=null"]
    )
    rows = support.rows(pipe)
    for number, path in enumerate(sorted(samples.glob("kitti/training/velodyne/*.bin"))):
        scan = np.fromfile(path, np.float32).reshape(-1, 4)
        for name, value in lidar_support.pillars(scan, (0, -39.68, -3, 69.12, 39.68, 1), 0.16, 16000, 32).items():
            np.testing.assert_array_equal(rows[name][number], value, name)
    assert rows["num_points"].max() > 120_000
    decoded = pipe.targets["bev_centers"].decode(rows)
    np.testing.assert_allclose(decoded["bboxes_3d"][0, 0], rows["bboxes_3d"][0, 0], atol=1e-4)

    def work():
        example = pipe.targets["pillars"](lidar_support.cloud(scan[:, :3]).fit("points", 128500))
        return pipe.targets["pillars"].finish({name: example[name][None] for name in example.fields}, {})

    graph = tf.function(work, autograph=False).get_concrete_function().graph
    sizes = [tensor.shape.num_elements() or 0 for op in graph.get_operations() for tensor in op.outputs]
    assert max(sizes) == rows["pillar_points"][0].size
