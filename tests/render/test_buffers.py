import numpy as np

from feedline.render.opencv.buffers import recycled_buffer
from support import numbered, small, write_records


def test_memory_is_used_again_only_when_the_last_view_is_gone():
    canvas = recycled_buffer(3, 7, 11)
    address, view = canvas.ctypes.data, canvas[1:, 2]
    del canvas
    other = recycled_buffer(3, 7, 11)
    assert not np.shares_memory(other, view)
    del view
    assert recycled_buffer(3, 7, 11).ctypes.data == address


def test_batches_that_are_held_stay_as_they_were(tmp_path):
    pipe = small(write_records(tmp_path / "a.tfrecord", numbered(5)), "finish=device")
    held = []
    for step, (features, _) in enumerate(pipe.dataset().take(40)):
        if step % 3 == 0:
            held.append((features["image"], features["image"].numpy().tobytes()))
    assert len({copy for _, copy in held}) == len(held)
    assert all(image.numpy().tobytes() == copy for image, copy in held)
