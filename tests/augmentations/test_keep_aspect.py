import numpy as np
import pytest

import feedline
import support
from feedline_plugins.augmentations.geometry.resize import KeepAspect

LUMINOTH = {"shrink": False, "rounding": "down"}


@pytest.mark.parametrize(
    ("options", "size", "scaled"),
    [
        ({}, (375, 500), (600, 800)),
        ({}, (500, 333), (901, 600)),
        ({}, (700, 910), (600, 780)),
        ({}, (300, 2000), (154, 1024)),
        (LUMINOTH, (500, 333), (900, 600)),
        (LUMINOTH, (700, 910), (700, 910)),
        (LUMINOTH, (300, 2000), (153, 1024)),
        ({"rounding": "long_down"}, (500, 333), (900, 600)),
        ({"rounding": "long_down"}, (300, 2000), (154, 1024)),
    ],
)
def test_both_limits_hold(options, size, scaled):
    image, whole = feedline.Image(np.zeros((*size, 3), np.uint8)), feedline.Boxes(np.float32([[0, 0, *size[::-1]]]))
    example = KeepAspect(size=(1024, 1024), **options)(support.example(image=image, boxes=whole), feedline.Rng())
    assert example.size == (1024, 1024)
    np.testing.assert_allclose(example["boxes"], [[0, 0, *scaled[::-1]]], atol=1e-3)
