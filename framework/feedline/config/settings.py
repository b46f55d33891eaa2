"""The engine's config keys and their defaults. Each docstring is that key's reference."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from feedline.errors import ConfigError

Size = tuple[PositiveInt, PositiveInt]
"""The type of an option that is a (height, width) in pixels."""
Fraction = Annotated[float, Field(ge=0, le=1)]
"""The type of an option that is a number from 0 to 1."""
Level = Annotated[int, Field(ge=0, le=255)]


@dataclass(frozen=True)
class MixEntry:
    """One dataset of a mix."""

    files: str | list[str] | None = None
    """As `data.files`."""
    weight: PositiveFloat = 1.0
    """Its share of the training rows, relative to the other weights."""
    format: dict[str, Any] | None = None
    """Its format and options. Unset: the config's `format`."""
    source: str | dict[str, Any] | None = None
    """Its source and options. Unset: `data.source`."""


@dataclass(frozen=True)
class Data:
    files: str | list[str] | None = None
    """What any source or importer reads: a file, folder, glob or `name@N` shard spec, or a list. Unset: demo data."""
    mix: dict[str, MixEntry] = field(default_factory=dict)
    """Several datasets by name, in place of `files`. Training draws them by weight; evaluation reads them in turn."""
    split: str = "auto"
    """`all`, `train`, `validation`, or a split that the data states. `auto` is the data's own training split in
    training, and its validation or else its test split in evaluation; without splits, it is `all`. Where the data
    holds none out, `train` and `validation` divide records by a hash of their source id, or else of their bytes.
    It also takes slices and sums, as in `train[:10%]` and `train+validation`."""
    validation_fraction: Fraction = 0.1
    """The share of records on the validation side of the hash split. Set where it has no effect, it is refused."""
    image_dir: str | None = None
    """Where images are found by file name, for records that hold no image bytes."""
    repair_boxes: bool = False
    """Swap inverted sides, clip boxes that reach far out, and drop those beyond repair. Otherwise they are faults."""
    read: Literal["auto", "random", "stream"] = "auto"
    """`random` reads any record at any time, from a local copy if need be. `stream` reads files front to back. `auto`
    streams compressed TFRecord files."""
    stream_buffer_mb: PositiveFloat = 256
    """The size of the shuffle buffer of encoded records when streaming."""
    demo_records: PositiveInt = 128
    """How many demo records to generate."""
    source: str | dict[str, Any] | None = None
    """The source or importer that reads `files`: its name, or `name` and its options. Unset: told by their contents."""
    local_copy_gb: NonNegativeFloat = 100
    """The room in the cache folder for local copies of remote, compressed and slowly seeking files."""
    earlier_rules: bool = False
    """True in runs that an earlier release stored, so that they keep their rows. Splits that only the names of TFRecord
    files state are merged, held-out images stay in training, and what that release let pass is not refused."""
    per_class: PositiveInt | None = None
    """Keep only so many records of each class. A run's validation keeps all."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Divide the training split into so many folds, each with its share of every class. Evaluation reads `fold`, and
    training the others."""
    fold: NonNegativeInt = 0
    """The fold that is held out, from 0."""
    group_by: str | None = None
    """A field, or a key of the records. Those with one value, such as a patient's, stay on one side of the folds or of
    the hash split."""

    def __post_init__(self) -> None:
        if self.fold >= (self.folds or 1):
            raise ConfigError(f"must be below `data.folds` ({self.folds or 'unset'}). Folds count from 0.", "fold")
        if self.mix and self.files is not None:
            raise ConfigError("cannot be set beside `data.mix`. Make these files one more entry of the mix.", "files")


@dataclass(frozen=True)
class Shard:
    index: NonNegativeInt = 0
    """This process's number, from 0. It goes with `count`."""
    count: PositiveInt = 1
    """How many processes share the rows. Unset: as `torch.distributed`, `torchrun` or `jax.distributed` says, or 1."""

    def __post_init__(self) -> None:
        if self.index >= self.count:
            raise ConfigError(f"must be below `shard.count` ({self.count}), but is {self.index}.", "index")


@dataclass(frozen=True)
class Pixels:
    fill: tuple[Level, Level, Level] = (0, 0, 0)
    """The RGB colour of canvas that shows no picture."""
    antialias: bool = True
    """Average whole blocks of pixels first when shrinking by a factor of 2 or more."""
    sampling: Literal["half_pixel", "tf1", "aligned_corners"] = "half_pixel"
    """Where samples are taken. The last two match TensorFlow 1's resize and `crop_and_resize`. Labels never change."""
    accurate_jpeg: bool = True
    """Decode JPEG as Pillow and OpenCV do. False takes TensorFlow's faster default, and the `graph` renderer."""
    exif: Literal["error", "apply", "ignore"] = "error"
    """An image with an orientation tag: a fault, turned upright before its labels apply, or used as stored.
    Unset, an importer may choose."""
    check_size: bool = True
    """Treat it as a fault when an image has another size than its record states."""
    cache_gb: NonNegativeFloat = 0
    """The room for decoded images, which later epochs reuse with the same results. 0: none in memory, 20 on disk."""
    background: tuple[Level, Level, Level] | None = None
    """The RGB colour that shows through where an image is transparent. Unset: transparency is ignored."""
    filter: Literal["fast", "draft", "bilinear", "bicubic"] = "fast"
    """How pictures are resized. `bilinear` and `bicubic` are Pillow's. `draft` is the quickest for large photos."""
    cache: Literal["memory", "disk"] = "memory"
    """Where decoded images are kept. On disk, all runs and processes share them."""
    bits: Annotated[int, Field(ge=1, le=16)] | None = None
    """How many bits the pictures in 16-bit files use, such as 12. Unset: 16, and a very dark one is a fault."""
    eval_filter: Literal["fast", "draft", "bilinear", "bicubic"] | None = None
    """The filter of evaluation and of new images. Unset: `filter`."""
    other_formats: bool = False
    """Let Pillow decode TIFF, PNM, JPEG 2000 and AVIF files in records, with a call into Python for each image.
    Unset: true if a source other than TFRecord has such a file among its first records."""

    def __post_init__(self) -> None:
        for key, name in ("filter", self.filter), ("eval_filter", self.eval_filter or "fast"):
            if name != "fast" and not self.antialias:
                raise ConfigError(f"`{name}` smooths, and so cannot go with `pixels.antialias=false`.", key)
            if name in ("bilinear", "bicubic") and self.sampling != "half_pixel":
                raise ConfigError(f"`{name}` needs `pixels.sampling=half_pixel`, as Pillow samples.", key)

    def uncached(self) -> Pixels:
        """The options that decide what the pixels are."""
        return replace(self, cache="memory", cache_gb=0)


@dataclass(frozen=True)
class Limits:
    bad_records: NonNegativeInt = 100
    """How many different records `on_bad_record=skip` may skip before it fails."""
    record_bytes: PositiveInt = 2**29
    """The largest record."""
    pixels: PositiveInt = 120_000_000
    """The largest image, as height × width."""
    instances: PositiveInt = 100_000
    """The most instances in one record."""
    records: Annotated[int, Field(gt=0, lt=2**31)] = 250_000_000
    """The most records, and the most rows, in one dataset."""


@dataclass(frozen=True)
class Prefetch:
    device: str | None = "auto"
    """Where batches land: a device name, null for the host, or `auto` for the GPU when there is exactly one."""
    batches: PositiveInt = 2
    """How many finished batches wait for the trainer."""


@dataclass(frozen=True)
class Service:
    address: str | None = None
    """The dispatcher of a tf.data service, as `grpc://host:port`. Its workers then make the batches."""
    job_name: str | None = None
    """Consumers that give the same name share one stream of batches."""


@dataclass(frozen=True)
class MultiScale:
    sizes: Annotated[tuple[PositiveInt | Size, ...], Field(max_length=16)] = ()
    """In training, each batch gets one of these in place of `image_size`: a side, or [height, width]."""
    epochs: tuple[NonNegativeInt, ...] = ()
    """The epoch from which each size holds, starting with 0. Unset: each step draws one."""

    def __post_init__(self) -> None:
        if len(set(self.shapes)) < len(self.sizes):
            raise ConfigError("has a size twice.", "sizes")
        if self.epochs and (len(self.epochs) != len(self.sizes) or [*self.epochs] != sorted({0, *self.epochs})):
            raise ConfigError(f"needs a rising epoch for each of the {len(self.sizes)} sizes, from 0.", "epochs")

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(size, size) if isinstance(size, int) else size for size in self.sizes]


@dataclass(frozen=True)
class Settings:
    data: Data = field(default_factory=Data)
    mode: Literal["train", "eval"] = "train"
    """`train`: endless, shuffled, random steps on. `eval`: one pass in file order, random steps off."""
    batch_size: PositiveInt = 16
    """The rows that this process gets in each step."""
    seed: int = 0
    """Fixes the order and every random draw."""
    image_size: Size | None = None
    """[height, width] for the steps that state no size of their own."""
    multi_scale: MultiScale = field(default_factory=MultiScale)
    run_epochs: PositiveInt | None = None
    """The length of the run, for steps whose `epochs` count from its end. Unset: `train.epochs`."""
    sampler: dict[str, Any] | None = None
    """Which rows an epoch of training holds: `name` and its options. Unset: `shuffle`."""
    format: dict[str, Any] | None = None
    """The record format: `name` and its options."""
    augment: dict[str, Any] | None = None
    """The chain of augmentations, in order. A step's key is its plugin's name, unless it has a `name`."""
    padding: dict[str, Any] | None = None
    """The padding policy: `name` and its options."""
    target: dict[str, Any] | None = None
    """The chain of target generators, written like `augment`."""
    omit: list[str] = field(default_factory=list)
    """Features and labels to leave out of finished batches."""
    keep_strings: bool = False
    """Keep ids, file names and other text in the batch. XLA cannot take such a batch."""
    keep_transform: bool = False
    """Add `transform`, from source to output pixels, and `picture_size`, in training too."""
    finish: Literal["host", "device"] = "host"
    """Where normalisation and dense targets are made: in the dataset, or by `pipe.finish` in the train step."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    """The type of the float features that `finish` makes. Labels stay float32."""
    renderer: Literal["auto", "opencv", "graph"] = "auto"
    """`opencv` is fastest; `graph` holds no Python. `auto` takes `opencv` unless the config needs `graph`."""
    pixels: Pixels = field(default_factory=Pixels)
    on_bad_record: Literal["error", "skip"] = "error"
    """Stop at a bad record and name it, or replace it and count it."""
    limits: Limits = field(default_factory=Limits)
    shard: Shard = field(default_factory=Shard)
    threads: PositiveInt | None = None
    """How many rows are made at a time. Unset: one for each core. Batches do not depend on it."""
    prefetch: Prefetch = field(default_factory=Prefetch)
    service: Service = field(default_factory=Service)

    def __post_init__(self) -> None:
        needs_graph = {
            "service.address": self.service.address,
            "pixels.accurate_jpeg=false": not self.pixels.accurate_jpeg,
        }
        for key in filter(needs_graph.get, needs_graph):
            if self.renderer == "opencv":
                raise ConfigError(f"`opencv` cannot run with `{key}`. Set `renderer=auto`.", "renderer")
            object.__setattr__(self, "renderer", "graph")
        if self.renderer == "graph" and self.pixels != self.pixels.uncached():
            key = "pixels.cache_gb" if self.pixels.cache_gb else "pixels.cache"
            raise ConfigError("needs the `opencv` renderer, but this config runs on `graph`.", key)

    @property
    def training(self) -> bool:
        return self.mode == "train"

    @property
    def thread_count(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.threads or cores or 1

    @property
    def global_batch(self) -> int:
        return self.batch_size * self.shard.count


COMMAND_KEYS = ("model", "trainer", "train", "preview", "bench", "check", "matrix")
"""Keys that commands read and check, and that a pipeline passes over."""


_ALWAYS_STORED = {
    "files",
    "mix",
    "split",
    "validation_fraction",
    "image_dir",
    "read",
    "stream_buffer_mb",
    "demo_records",
}
_NULL_IF_UNSET = {
    "data": "validation_fraction",
    "pixels": "exif",
    "shard": "count",
}  # where it matters whether the user chose the default


def counts_from_end(node: Any) -> bool:
    """Whether a chain has a step, at any depth, with a negative number in its `epochs`."""
    if not isinstance(node, Mapping):
        return False
    epochs = node.get("epochs")
    own = isinstance(epochs, list | tuple) and any(isinstance(each, int) and each < 0 for each in epochs)
    return own or any(map(counts_from_end, node.values()))


def default_config() -> dict[str, Any]:
    """What every Hydra config starts from."""
    config = asdict(Settings())
    return config | {group: config[group] | {key: None} for group, key in _NULL_IF_UNSET.items()}


def pipeline_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Those that differ from `default_config`, and so were set."""
    own = {key: value for key, value in upgraded(config).items() if key not in COMMAND_KEYS}
    if isinstance(train := config.get("train"), Mapping) and not (own.get("run_epochs") or train.get("steps")):
        own["run_epochs"] = epochs if type(epochs := train.get("epochs")) is int and epochs > 0 else None
    return _changed(own, default_config())


def upgraded(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config in today's keys. One that an earlier release stored shows by having every key of its time."""
    if not isinstance(data := config.get("data"), Mapping):
        return dict(config)
    config = {**config, "data": {key: value for key, value in data.items() if key != "checksums_gb"}}
    if "earlier_rules" in data or not data.keys() >= _ALWAYS_STORED:
        return config
    pixels = {key: value for key, value in config.get("pixels", {}).items() if (key, value) != ("exif", "error")}
    data = {key: value for key, value in config["data"].items() if (key, value) != ("validation_fraction", 0.1)}
    return config | {"data": data | {"earlier_rules": True}, "pixels": pixels}


def _changed(node: Any, defaults: Any) -> Any:
    if not (isinstance(node, Mapping) and isinstance(defaults, dict)):
        return node
    same = [key for key, value in defaults.items() if key in node and _text(node[key]) == _text(value)]
    return {key: _changed(value, defaults.get(key)) for key, value in node.items() if key not in same}


def _text(value: Any) -> str:
    """Equal for a list and a tuple, but not for 1 and true."""
    return repr(list(value) if isinstance(value, tuple) else value)
