import numpy as np
import pytest

from feedline_plugins.models.box_distances import BoxDistances


def test_outputs_without_loss_decode_to_the_labels():
    boxes, classes = np.zeros((2, 3, 4), np.float32), np.full((2, 3), -1, np.int32)  # the second row has no object
    boxes[0, :2], classes[0, :2] = [[2, 1, 46, 31], [25, 9, 39, 23]], [0, 2]
    logits, logs = np.full((2, 4, 6, 3), -30, np.float32), np.zeros((2, 4, 6, 4), np.float32)
    for row, column in np.ndindex(4, 6):
        x, y, inner = 8 * column + 4, 8 * row + 4, int(row in (1, 2) and column in (3, 4))
        left, top, right, bottom = boxes[0, inner]
        logits[0, row, column, classes[0, inner]] = 30
        logs[0, row, column] = np.log([x - left, y - top, right - x, bottom - y])
    model, labels = BoxDistances(), {"boxes": boxes, "classes": classes}
    outputs = {"cell_logits": logits, "cell_log_distances": logs}
    np.testing.assert_allclose(model.loss(labels, outputs), 0, atol=1e-5)
    assert model.loss(labels, outputs | {"cell_log_distances": logs + 1}).numpy() == pytest.approx([2, 0], abs=1e-5)
    found = {name: value.numpy() for name, value in model.decode(outputs).items()}
    order = np.argsort(found["classes"][0, :2])
    assert found["num_instances"].tolist() == [2, 0] and found["classes"][0, order].tolist() == [0, 2]
    np.testing.assert_allclose(found["boxes"][0, order], boxes[0, :2], atol=1e-4)
