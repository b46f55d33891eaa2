import numpy as np

import feedline
from feedline.engine.run.row.graph import batch_row_graphs
from feedline.pipeline import plan_of
from feedline.render.job import Source
from importer_support import tree
from support import detection, encoded, rows, small, smooth_image, write_records


def test_each_crop_has_its_own_steps_and_labels_follow_the_first(tmp_path):
    crops = "{a:{steps:{flip:{p:1},resize:{size:[60,90]}}},b:{count:2,steps:{center_crop:{fraction:0.5,size:[30,30]}}}}"
    found = rows(
        small(
            write_records(tmp_path / "a.tfrecord", [detection()]),
            "augment=null",
            "target=null",
            f"augment.views.crops={crops}",
        ),
        1,
    )
    np.testing.assert_array_equal(found["image"][0], smooth_image()[:, ::-1])
    np.testing.assert_array_equal(found["image_2"][0], smooth_image()[15:45, 30:60])
    np.testing.assert_allclose(found["boxes"][0, 0], [45, 6, 81, 30], atol=1e-3)


def test_dino_makes_ten_different_crops_from_one_decode(tmp_path):
    tree(tmp_path, {f"{n}.jpg": encoded(smooth_image(seed=n), "JPEG") for n in range(3)})
    found = rows(pipe := feedline.load("dino", [f"data.files={tmp_path}", "image_size=[32,48]", "batch_size=2"]), 1)
    crops = [found["image"], *(found[f"image_{number}"] for number in range(1, 10))]
    assert [each.shape[1:3] for each in crops] == [(32, 48)] * 2 + [(96, 96)] * 8
    assert (
        len({row.tobytes() for each in crops for row in each}) == 20 and max(np.abs(each).max() for each in crops) < 3
    )
    nodes, roots, _ = batch_row_graphs(plan_of(pipe))[0].jobs
    assert len(roots) == 10 and [node.work for node in nodes if isinstance(node.work, Source)] == [Source(3, True)]
