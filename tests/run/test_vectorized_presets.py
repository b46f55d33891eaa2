"""Whole recipes give the same batches whether their small ops run for each row or once for the batch."""

import numpy as np
import pytest

from feedline.engine.run.row.graph import FEWEST_TO_VECTORIZE
from support import detection, encoded, rows, small, smooth_image, write_records

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Pictures of several sizes, with none to five boxes."""
    draws, records = np.random.default_rng(0), []
    for number in range(12):
        pixels, corners = smooth_image(60 + number, 90 - number, number), draws.uniform(0, 30, (number % 6, 2))
        boxes = np.hstack([corners, corners + draws.uniform(2, 28, corners.shape)]).tolist()
        record = detection(boxes, [1 + each % 3 for each in range(len(boxes))], pixels)
        records.append(record | {"image/encoded": encoded(pixels, "JPEG")})
    return write_records(tmp_path_factory.mktemp("vectorized") / "a.tfrecord", records)


@pytest.mark.parametrize(
    "recipe",
    [
        "augment=detection target=centernet",
        "augment=ssd target=anchors",
        "augment=yolo target=yolo",
        "augment=large_scale_jitter mode=eval",
    ],
)
def test_a_recipe(files, monkeypatch, recipe):
    overrides = [*recipe.split(), "image_size=[64,96]"]
    wanted = rows(small(files, *overrides), 3)
    for mode in FEWEST_TO_VECTORIZE:
        monkeypatch.setitem(FEWEST_TO_VECTORIZE, mode, 0)
    found = rows(small(files, *overrides), 3)
    assert found.keys() == wanted.keys()
    for name, values in wanted.items():
        if name == "image":
            np.testing.assert_allclose(np.float32(found[name]), np.float32(values), atol=1)
        else:
            np.testing.assert_allclose(found[name], values, atol=1e-4, err_msg=name)
