"""DALI on the CPU. It moves the images only; boxes are read, but not transformed."""

import struct

from harness import BATCH, MEAN, SIDE, STD, THREADS, serve
from nvidia.dali import fn, pipeline_def, tfrecord, types


def write_index(path):
    """DALI needs each record's offset and size in a text file."""
    contents, offset, lines = path.read_bytes(), 0, []
    while offset < len(contents):
        size = struct.unpack_from("<Q", contents, offset)[0] + 16
        lines.append(f"{offset} {size}\n")
        offset += size
    (index := path.parent.parent / f"{path.stem}.index").write_text("".join(lines))
    return str(index)


@pipeline_def(batch_size=BATCH, num_threads=THREADS, device_id=None)
def detection(files, indexes, job):
    keys = {
        f"image/object/bbox/{side}": tfrecord.VarLenFeature(tfrecord.float32, 0.0)
        for side in ("xmin", "ymin", "xmax", "ymax")
    }
    keys["image/encoded"] = tfrecord.FixedLenFeature((), tfrecord.string, "")
    record = fn.readers.tfrecord(path=files, index_path=indexes, features=keys, random_shuffle=True, initial_fill=100)
    image = fn.decoders.image(record["image/encoded"], device="cpu")
    image = fn.resize(image, resize_longer=fn.random.uniform(range=(0.5, 2.0)) * SIDE, antialias=False)
    window = {
        "crop": (SIDE, SIDE),
        "crop_pos_x": fn.random.uniform(range=(0, 1)),
        "crop_pos_y": fn.random.uniform(range=(0, 1)),
        "out_of_bounds_policy": "pad",
    }
    if job == "rotate":
        image = fn.rotate(
            fn.crop(image, **window), angle=fn.random.uniform(range=(-28, 28)), keep_size=True, fill_value=0
        )
        window = {}
    output = {"dtype": types.UINT8} if job == "uint8" else {"dtype": types.FLOAT, "mean": MEAN, "std": STD}
    return fn.crop_mirror_normalize(image, mirror=fn.random.coin_flip(), output_layout="HWC", **window, **output)


def build(data, job):
    paths = sorted((data / "boxes").glob("*.tfrecord"))
    pipeline = detection(list(map(str, paths)), list(map(write_index, paths)), job)
    pipeline.build()
    return lambda: iter(pipeline.run, None)


serve(build)
