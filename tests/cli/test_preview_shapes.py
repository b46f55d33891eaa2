import re

SMALL = ["preview", "--shapes", "image_size=[32,48]", "data.demo_records=2", "batch_size=2"]


def test_each_fields_kind_shape_and_type_is_listed_after_each_stage(command):
    status, printed = command(*SMALL, "padding.max_instances=5")
    lines = {" ".join(line.split()) for line in printed.splitlines()}
    assert status == 0 and lines >= {
        "format image Image [?, ?, 3] uint8",
        "augment.scale_jitter image Image [32, 48, 3] uint8",
        "augment.scale_jitter boxes Boxes [instances, 4] float32",
        "padding boxes Boxes [5, 4] float32",
        "finish image feature [2, 32, 48, 3] float32",
    }


def test_the_stages_are_listed_even_if_the_pipeline_is_refused_for_its_shapes(command):
    status, printed = command(*SMALL, "padding=null")
    assert status == 1 and re.search(r"augment.flip +boxes +Boxes", printed) and "no static shape" in printed
