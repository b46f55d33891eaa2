"""Albumentations, with OpenCV to decode. Its JPEG files and labels are already in memory."""

import pickle

import albumentations as A
import cv2
import numpy as np
from harness import SIDE, serve, threaded


def build(data, job):
    cv2.setNumThreads(0)
    photos = pickle.loads((data / "photos.pickle").read_bytes())
    steps = [
        A.LongestMaxSize(list(range(SIDE // 2, 2 * SIDE + 1))),  # the scale jitter as a single resize
        A.RandomCrop(SIDE, SIDE, pad_if_needed=True, pad_position="top_left"),
        A.HorizontalFlip(),
        *([A.Rotate(28, p=1)] if job == "rotate" else []),
        *([] if job == "uint8" else [A.Normalize()]),
    ]
    augment = A.Compose(steps, A.BboxParams("albumentations", ["classes"], clip=True, filter_invalid_bboxes=True))

    def batch(numbers):
        images, boxes = [], np.zeros((len(numbers), 100, 5), np.float32)
        for row, number in enumerate(numbers):
            photo = photos[number % len(photos)]
            image = cv2.imdecode(np.frombuffer(photo["jpeg"], np.uint8), cv2.IMREAD_COLOR_RGB)
            result = augment(image=image, bboxes=np.reshape(photo["boxes"], (-1, 4)), classes=photo["classes"])
            kept = np.column_stack([np.reshape(result["bboxes"], (-1, 4)) * SIDE, result["classes"]])[:100]
            boxes[row, : len(kept)] = kept
            images.append(result["image"])
        return np.stack(images), boxes

    return threaded(batch)


serve(build)
