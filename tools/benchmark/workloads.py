"""Who runs what."""

from __future__ import annotations

from dataclasses import dataclass, replace

OURS = "Feedline"
PEERS = {
    "model_garden": ["tf-models-official==2.20.0"],
    "dali": ["nvidia-dali-cuda120==2.4.0", "numpy"],
    "albumentations": ["albumentations==2.0.8"],
}


@dataclass(frozen=True)
class Contender:
    script: str
    arguments: tuple[str, ...]
    peer: str | None = None  # whose environment it runs in
    pooled: bool = False  # whether TensorFlow pools its host memory
    one_core: bool = False


@dataclass(frozen=True)
class Workload:
    title: str
    needs: str
    contenders: dict[str, Contender]
    targets: dict[str, float]  # how many times as fast as each other contender Feedline should be


def ours(experiment: str, folder: str, *overrides: str) -> Contender:
    return Contender("ours.py", (experiment, f"data.files={{data}}/{folder}", *overrides), pooled=True)


def peers(job: str) -> dict[str, Contender]:
    return {
        "Albumentations": Contender("albumentations_cv.py", (job,), "albumentations"),
        "DALI": Contender("dali_cpu.py", (job,), "dali"),
    }


def garden(job: str) -> dict[str, Contender]:
    return {"Model Garden": Contender("model_garden.py", (job,), "model_garden")}


def pose(mode: str, target: float) -> Workload:
    contenders = {OURS: ours("coco_pose", "people", f"mode={mode}"), "NumPy": Contender("numpy_pose.py", (mode,))}
    return Workload(f"E: coco_pose, {mode}", "people", contenders, {"NumPy": target})


HOST = ours("detection", "boxes", "finish=device")
ROTATED = ours("detection", "boxes", "augment.rotate.degrees=28")
PORT = {"tf.data port": Contender("plain_tf.py", ("hourglass",))}
LIMIT = {"decode only": Contender("plain_tf.py", ("limit",), pooled=True)}
CACHED = ours("detection", "boxes", "finish=device", "pixels.cache_gb=4")
TURN = "augment.rotate={before:scale_jitter,degrees:28}"
CHAIN = [
    "augment.affine={before:scale_jitter,shear_x:0.1,shift_y:0.05}",
    "augment.flip_down={before:scale_jitter,name:flip,direction:vertical}",
    *(f"augment.{step}={{}}" for step in ("brightness", "contrast", "saturation", "hue")),
]

WORKLOADS = {
    "A": Workload(
        "A: detection",
        "boxes",
        {OURS: ours("detection", "boxes"), **garden("boxes"), **peers("float")},
        {"Model Garden": 2.5, "DALI": 2, "Albumentations": 1.4},
    ),
    "A-host": Workload("A-host: uint8 out", "boxes", {OURS: HOST, **LIMIT, **peers("uint8")}, {"decode only": 1 / 1.6}),
    "B": Workload(
        "B: retinanet", "boxes", {OURS: ours("retinanet", "boxes"), **garden("retinanet")}, {"Model Garden": 4}
    ),
    "C": Workload("C: A with rotation", "boxes", {OURS: ROTATED, **peers("rotate")}, {"Albumentations": 2}),
    "D": Workload("D: hourglass", "hourglass", {OURS: ours("hourglass", "hourglass"), **PORT}, {"tf.data port": 2}),
    "D-host": Workload(
        "D-host: no heatmaps yet",
        "hourglass",
        {OURS: ours("hourglass", "hourglass", "finish=device"), **PORT},
        {"tf.data port": 5},
    ),
    "E": pose("train", 1.2),
    "E-eval": pose("eval", 1.5),
    "F": Workload("F: A-host from the cache", "boxes", {OURS: CACHED, "no cache": HOST}, {"no cache": 2}),
    "G": Workload(
        "G: kitti_pillars",
        "kitti",
        {OURS: ours("kitti_pillars", "kitti", "target.bev_centers=null"), "NumPy": Contender("numpy_pillars.py", ())},
        {"NumPy": 1.5},
    ),
    "H": Workload(
        "H: segmentation",
        "class_maps",
        {
            OURS: ours("segmentation", "class_maps"),
            **garden("segmentation"),
            "Model Garden, bare and pooled": Contender(
                "model_garden.py", ("segmentation", "bare"), "model_garden", True
            ),
        },
        {"Model Garden": 2, "Model Garden, bare and pooled": 2},
    ),
    "chain": Workload(
        "Five geometric and four colour steps",
        "boxes",
        {OURS: ours("detection", "boxes", TURN, *CHAIN), "one rotation": ours("detection", "boxes", TURN)},
        {"one rotation": 1 / 1.4},
    ),
    "cores": Workload(
        "A-host on all cores", "boxes", {OURS: HOST, "one core": replace(HOST, one_core=True)}, {"one core": 1.7}
    ),
}
