"""Who runs what."""

from __future__ import annotations

from dataclasses import dataclass, replace

from recipes import PLAIN

OURS, LIMIT, GARDEN = "Feedline", "decode only", "Model Garden"
TIMM, ULTRALYTICS = "timm, one thread", "Ultralytics, one thread"


@dataclass(frozen=True)
class Contender:
    script: str
    arguments: tuple[str, ...]
    peer: str | None = None  # whose environment it runs in
    tensorflow: bool = True  # whether its arrays come from TensorFlow's allocator, and not from malloc
    one_core: bool = False


@dataclass(frozen=True)
class Faster:
    """The other's CPU time over Feedline's, at least."""

    times: float
    by_rate: bool = False  # compare examples per second instead


@dataclass(frozen=True)
class Cost:
    """Feedline's CPU time over the other's, at most."""

    times: float


@dataclass(frozen=True)
class Workload:
    title: str
    needs: str
    contenders: dict[str, Contender]
    targets: dict[str, Faster | Cost]  # against each other contender
    gil: float | None = None  # the most milliseconds for which an example should hold the GIL
    first_batch: float | None = None  # the most CPU seconds that it should take
    earlier: Contender | None = None  # a process that starts and ends before the contenders


def ours(experiment: str, folder: str, *overrides: str) -> Contender:
    return Contender("ours.py", (experiment, f"data.files={{data}}/{folder}", *overrides))


def host(folder: str, *overrides: str) -> Contender:
    return ours("detection", folder, "finish=device", *overrides)


def plain(job: str, folder: str) -> Contender:
    return Contender("plain_tf.py", (job, folder))


def limit(folder: str) -> dict[str, Contender]:
    return {LIMIT: plain("decode", folder)}


def albumentations(job: str) -> dict[str, Contender]:
    return {"Albumentations": Contender("albumentations_cv.py", (job,), "albumentations", tensorflow=False)}


def dali(job: str) -> dict[str, Contender]:
    return {"DALI": Contender("dali_cpu.py", (job,), "dali", tensorflow=False)}


def garden(job: str, name: str = GARDEN) -> dict[str, Contender]:
    return {name: Contender("model_garden.py", (job,), "model_garden")}


def numpy(script: str, *arguments: str) -> dict[str, Contender]:
    return {"NumPy": Contender(script, arguments, tensorflow=False)}


def pose(mode: str) -> Workload:
    contenders = {OURS: ours("coco_pose", "people", f"mode={mode}"), **numpy("numpy_pose.py", mode)}
    return Workload(f"E: coco_pose, {mode}", "people", contenders, {"NumPy": Faster(1.5)})


def masks(title: str, folder: str, peers: dict[str, Contender]) -> Workload:
    contenders = {OURS: ours("instance_masks", folder, "finish=device"), "A-host": HOST, **peers}
    return Workload(title, folder, contenders, {"A-host": Cost(3), GARDEN: Faster(3)})


def from_disk(title: str, folder: str, target: Faster | Cost) -> Workload:
    cached = host(folder, "pixels.cache=disk", "pixels.cache_gb=4")
    earlier = replace(cached, script="one_epoch.py")
    return Workload(title, folder, {OURS: cached, **limit(folder)}, {LIMIT: target}, earlier=earlier)


def deit(title: str, experiment: str, *overrides: str) -> Workload:
    peer = Contender("torch_recipes.py", ("timm", "class_folders"), "torch", tensorflow=False)
    contenders = {OURS: ours(experiment, "class_folders", *overrides), TIMM: peer}
    return Workload(title, "class_folders", contenders, {TIMM: Faster(1.4)}, first_batch=6)


def yolo(title: str, experiment: str, *overrides: str) -> Workload:
    peer = Contender("torch_recipes.py", ("ultralytics", "yolo"), "torch", tensorflow=False)
    contenders = {OURS: ours(experiment, "yolo", *overrides, "finish=device"), ULTRALYTICS: peer}
    return Workload(title, "yolo", contenders, {ULTRALYTICS: Faster(1.5)}, first_batch=4)


HOST = host("boxes")
PORT = {"tf.data port": plain("hourglass", "hourglass")}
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
        {OURS: ours("detection", "boxes"), **garden("boxes"), **albumentations("float"), **dali("float")},
        {GARDEN: Faster(2.6), "Albumentations": Faster(1.4), "DALI": Faster(2)},
        gil=0.1,
    ),
    "A-host": Workload(
        "A-host: uint8 out",
        "boxes",
        {OURS: HOST, **limit("boxes"), **albumentations("uint8"), **dali("uint8")},
        {LIMIT: Cost(1.35)},
    ),
    "B": Workload(
        "B: retinanet", "boxes", {OURS: ours("retinanet", "boxes"), **garden("retinanet")}, {GARDEN: Faster(6.2)}
    ),
    "C": Workload(
        "C: A with rotation",
        "boxes",
        {OURS: ours("detection", "boxes", "augment.rotate.degrees=28"), **albumentations("rotate"), **dali("rotate")},
        {"Albumentations": Faster(2.2)},
    ),
    "D": Workload(
        "D: hourglass", "hourglass", {OURS: ours("hourglass", "hourglass"), **PORT}, {"tf.data port": Faster(2)}
    ),
    "D-host": Workload(
        "D-host: no heatmaps yet",
        "hourglass",
        {OURS: ours("hourglass", "hourglass", "finish=device"), **PORT},
        {"tf.data port": Faster(5)},
    ),
    "E": pose("train"),
    "E-eval": pose("eval"),
    "F": Workload(
        "F: A-host from memory",
        "boxes",
        {OURS: host("boxes", "pixels.cache_gb=4"), "no cache": HOST},
        {"no cache": Faster(2)},
    ),
    "G": Workload(
        "G: kitti_pillars",
        "kitti",
        {
            OURS: ours("kitti_pillars", "kitti", "target.bev_centers=null", "augment.keep_in_camera=null"),
            **numpy("numpy_pillars.py"),
        },
        {"NumPy": Faster(1.5)},
    ),
    "H": Workload(
        "H: classification",
        "classes",
        {
            OURS: ours("classification", "classes"),
            **limit("classes"),
            "tf.data": plain("classification", "classes"),
            **dali("classification"),
        },
        {LIMIT: Cost(1.1)},
        gil=0.08,
    ),
    "H-cache": Workload(
        "H from the cache of decoded images",
        "classes",
        {OURS: ours("classification", "classes", "pixels.cache_gb=4"), **limit("classes")},
        {LIMIT: Cost(0.35)},
    ),
    "H-filters": Workload(
        "H with Pillow's filters",
        "classes",
        {OURS: ours("classification", "classes")}
        | {name: ours("classification", "classes", f"pixels.filter={name}") for name in ("bilinear", "bicubic")},
        {},
    ),
    "I": Workload(
        "I: A-host with mosaic",
        "boxes",
        {OURS: host("boxes", "augment=mosaic"), **limit("boxes"), **albumentations("mosaic")},
        {LIMIT: Cost(4.5), "Albumentations": Faster(2)},
    ),
    "J": masks(
        "J: instance_masks, from PNG", "boxes", garden("masks") | garden("masks_alone", f"{GARDEN}, no anchors")
    ),
    "J-json": masks("J: instance_masks, from COCO JSON", "coco", {}),
    "K": Workload("K: A-host on 12 megapixels", "large", {OURS: host("large"), **limit("large")}, {LIMIT: Cost(0.55)}),
    "K-draft": Workload(
        "K with pixels.filter=draft",
        "large",
        {OURS: host("large", "pixels.filter=draft"), **limit("large")},
        {LIMIT: Cost(0.55)},
    ),
    "L": Workload(
        "L: A-host with renderer=graph",
        "boxes",
        {OURS: host("boxes", "renderer=graph"), **limit("boxes"), "opencv": HOST},
        {LIMIT: Cost(2.6)},
    ),
    "M": from_disk("M: A-host from the disk cache", "boxes", Cost(0.7)),
    "M-large": from_disk("M: K from the disk cache", "large", Faster(15)),
    "N": Workload(
        "N: segmentation",
        "class_maps",
        {OURS: ours("segmentation", "class_maps"), **garden("segmentation")},
        {GARDEN: Faster(2)},
    ),
    "O": deit("O: deit", "deit"),
    "O-plain": deit("O as overrides of classification", *PLAIN["deit"]),
    "P": yolo("P: yolo", "yolo"),
    "P-plain": yolo("P as overrides of detection", *PLAIN["yolo"]),
    "chain": Workload(
        "Five geometric and four colour steps",
        "boxes",
        {OURS: ours("detection", "boxes", TURN, *CHAIN), "one rotation": ours("detection", "boxes", TURN)},
        {"one rotation": Cost(1.4)},
    ),
    "cores": Workload(
        "A-host on all cores",
        "boxes",
        {OURS: HOST, "one core": replace(HOST, one_core=True)},
        {"one core": Faster(1.7, by_rate=True)},
    ),
}
