"""Score DETR through Feedline and through its own processor with pycocotools.

Run it where Feedline, transformers and timm are installed: `python tools/parity/detr.py COCO_JSON IMAGES [COUNT]`.
"""

import ast
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import PIL.Image
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from transformers import DetrForObjectDetection, DetrImageProcessor, DetrImageProcessorPil

EXAMPLE = Path(__file__).resolve().parents[2] / "docs/examples/detr.py"
WEIGHTS, PHOTOS, TOLERANCE = "facebook/detr-resnet-50", int(sys.argv[3]) if sys.argv[3:] else 12, 0.002


def first_photos(labels: Path, images: Path, folder: Path) -> Path:
    dataset = json.loads(labels.read_bytes())
    chosen = {image["id"]: image for image in dataset["images"][:PHOTOS]}
    annotations = [each for each in dataset["annotations"] if each["image_id"] in chosen]
    for image in chosen.values():
        (folder / image["file_name"]).write_bytes((images / image["file_name"]).read_bytes())
    path = folder / "instances.json"
    path.write_text(json.dumps(dataset | {"images": list(chosen.values()), "annotations": annotations}))
    return path


@torch.no_grad()
def its_own_ap(labels: Path, kind: type) -> float:
    processor, model = kind.from_pretrained(WEIGHTS), DetrForObjectDetection.from_pretrained(WEIGHTS)
    truth, results = COCO(labels), []
    for id, image in truth.imgs.items():
        photo = PIL.Image.open(labels.parent / image["file_name"]).convert("RGB")
        outputs = model.eval()(**processor(photo, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, 0, [photo.size[::-1]])
        rows = zip(*(found[name].tolist() for name in ("boxes", "labels", "scores")), strict=True)
        for (left, top, right, bottom), category, score in rows:
            box = [left, top, right - left, bottom - top]
            results.append({"image_id": id, "category_id": category, "bbox": box, "score": score})
    scorer = COCOeval(truth, truth.loadRes(results), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer.stats[0]


with tempfile.TemporaryDirectory() as folder:
    labels = first_photos(Path(sys.argv[1]), Path(sys.argv[2]), Path(folder))
    command = [sys.executable, EXAMPLE, f"data.files={labels}"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    ours = ast.literal_eval(printed.splitlines()[-1])["AP"]
    pillow, torchvision = (its_own_ap(labels, kind) for kind in (DetrImageProcessorPil, DetrImageProcessor))
print(f"AP: Feedline {ours:.4f}; DETR's processor with Pillow {pillow:.4f}, with torchvision {torchvision:.4f}")
sys.exit(bool(abs(ours - pillow) > TOLERANCE))  # `pixels.filter=bilinear` is Pillow's
