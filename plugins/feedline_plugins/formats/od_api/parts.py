"""What `format.load` can name."""

from __future__ import annotations

from feedline_plugins.formats.od_api.densepose import DensePosePoints
from feedline_plugins.formats.od_api.features import AdditionalChannels, ContextFeatures, OriginalImage, Source
from feedline_plugins.formats.od_api.labels import (
    IMAGE_ID,
    IMAGE_TEXT,
    NEGATIVE_ID,
    NOT_EXHAUSTIVE_ID,
    Column,
    ImageClasses,
    Scores,
)
from feedline_plugins.formats.od_api.masks import InstanceMasks
from feedline_plugins.formats.od_api.oriented import Corners
from feedline_plugins.formats.od_api.reading import Part

_LABELS: tuple[Column | ImageClasses, ...] = (
    Column("is_crowd", "image/object/is_crowd", 0, flag=True),
    Column("group_of", "image/object/group_of", 0, flag=True),
    Column("difficult", "image/object/difficult", 0),
    Column("area", "image/object/area", 0.0),
    Column("weights", "image/object/weight", 1.0),
    Column("mask_weights", "image/object/mask/weight", 1.0),
    Column("track_ids", "image/object/track/label", 0),
    ImageClasses("image_classes", IMAGE_ID, IMAGE_TEXT, if_empty=1.0),
    ImageClasses("image_confidences", IMAGE_ID, IMAGE_TEXT, confidence=True),
    ImageClasses("verified_neg_classes", NEGATIVE_ID),
    ImageClasses("not_exhaustive_classes", NOT_EXHAUSTIVE_ID),
)
PARTS: dict[str, Part] = {
    **{part.name: part for part in _LABELS},
    "masks": InstanceMasks(),
    "oriented_boxes": Corners(),
    "densepose": DensePosePoints(),
    "multiclass_scores": Scores(),
    "additional_channels": AdditionalChannels(),
    "context_features": ContextFeatures(),
    "original_image": OriginalImage(),
    "source": Source(),
}
