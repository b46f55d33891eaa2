import json

import numpy as np
import pytest

from support import detection, encoded, numbered, smooth_image, write_records

XMIN, XMAX = "image/object/bbox/xmin", "image/object/bbox/xmax"
SMALL = ["image_size=[32,48]", "padding.max_instances=2"]


def report(command, *overrides):
    status, printed = command("check", "--json", *SMALL, *overrides)
    return status, json.JSONDecoder(parse_constant=pytest.fail).raw_decode(printed)[0]


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    jpeg = encoded(smooth_image(), "JPEG")
    records = [
        detection([[1, 1, 9, 9]] * 3, [1, 1, 2]),
        detection([[539, 254, 502, 287]], pixels=smooth_image(480, 704), source_id="inverted"),
        detection(source_id="far") | {XMAX: [1.153]},
        detection(source_id="round-off") | {XMAX: [1.00019]},
        detection([[1, 1, 9, 9], [np.nan, 1, 9, 9]], [2, 1], source_id="nan"),
        detection(classes=[0], source_id="zero"),
        detection(source_id="cut") | {"image/encoded": jpeg[: len(jpeg) * 9 // 10]},
        detection(source_id="size") | {"image/height": 90, "image/width": 60},
        detection([[1, 1, 9, 9]] * 5, source_id="crowded"),
        b"\xff no proto",
        detection([]),
    ]
    return write_records(tmp_path_factory.mktemp("check") / "bad [1], é.tfrecord", records)


def test_each_bad_record_is_listed_with_its_field_and_value(command, faulty):
    status, found = report(command, f"data.files={faulty}", "limits.instances=4")
    assert status == 1 and {fault["file"] for fault in found["faults"]} == {faulty}
    assert [(f["index"], f["source_id"], f["field"], f["value"]) for f in found["faults"]] == [
        (1, "inverted", XMIN, pytest.approx(539 / 704)),
        (2, "far", XMAX, 1.153),
        (4, "nan", XMIN, "nan"),
        (5, "zero", "image/object/class/label", 0),
        (6, "cut", "image", None),
        (7, "size", "image/encoded", [90, 60]),
        (8, "crowded", "boxes", 5),
        (9, None, None, None),
    ]
    assert "in pixels" in found["faults"][1]["problem"] and "first_class" in found["faults"][3]["problem"]
    assert (found["records"], found["rows"], found["unclipped_sizes"]) == (11, 3, {"instances": 3})
    assert [(each["id"], each["count"]) for each in found["classes"]["classes"]] == [(1, 3), (2, 1)]
    assert found["counts"]["clipped_instances"] == 1


def test_repairs_are_counted_and_reasons_can_be_limited(command, faulty):
    status, printed = command("check", *SMALL, f"data.files={faulty}", "data.repair_boxes=true", "check.explained=1")
    assert status == 1 and "4 of 11 records are bad" in printed
    assert "repaired boxes: 4" in printed and "dropped instances: 1" in printed
    assert f"{faulty}, record 5, source id 'zero'" in printed and f"{faulty}, record 6: see" in printed
    assert "padding.max_instances=5 clips nothing" in printed


def test_sound_data_passes_and_boxes_without_an_anchor_are_counted(command, tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [*numbered(2), detection([[3, 3, 4, 4]])], "GZIP")
    status, found = report(command, "experiment=retinanet", f"data.files={path}", "image_size=[128,128]")
    assert (status, found["faults"], found["rows"]) == (0, [], 3)
    assert max(count for name, count in found["counts"].items() if name.startswith("boxes_")) == 1
