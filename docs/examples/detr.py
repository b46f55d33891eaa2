"""Score DETR on a COCO dataset. It needs transformers and timm.

python detr.py data.files=COCO_JSON
"""

import sys

import torch
from transformers import DetrForObjectDetection

import feedline.torch

model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
steps = "augment=null", "augment.keep_aspect={min_size:800,rounding:long_down}", "image_size=[1333,1333]"
pipe = feedline.load("detection", [*steps, "pixels.filter=bilinear", "mode=eval", "batch_size=1", *sys.argv[1:]])


@torch.no_grad()
def predict(features, labels):
    height, width = features["picture_size"][0].tolist()  # the picture, without its padding
    found = model(features["image"][:, :, :height, :width])
    scores, classes = found.logits.softmax(-1)[..., :-1].max(-1)
    centres, sides = (found.pred_boxes * torch.tensor([width, height] * 2)).chunk(2, -1)
    return {"boxes": torch.cat([centres - sides / 2, centres + sides / 2], -1), "classes": classes, "scores": scores}


print(feedline.torch.Loader(pipe, channels_first=True).score(predict, {"coco": {}}))
