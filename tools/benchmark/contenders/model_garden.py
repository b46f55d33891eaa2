"""Model Garden: its decoders and InputReader, with its RetinaNet parser, that one's ops, or its segmentation parser."""

import tensorflow as tf
from harness import BATCH, SIDE, THREADS, serve
from official.core import config_definitions, input_reader
from official.vision.dataloaders import retinanet_input, segmentation_input, tf_example_decoder
from official.vision.ops import box_ops, preprocess_ops


def boxes_only(data):
    image = preprocess_ops.normalize_image(data["image"])
    image, boxes, _ = preprocess_ops.random_horizontal_flip(image, data["groundtruth_boxes"])
    boxes = box_ops.denormalize_boxes(boxes, tf.shape(image)[:2])
    image, info = preprocess_ops.resize_and_crop_image(image, [SIDE, SIDE], [SIDE, SIDE], 0.5, 2.0)
    boxes = preprocess_ops.resize_and_crop_boxes(boxes, info[2], info[1], info[3])
    kept = box_ops.get_non_empty_box_indices(boxes)
    labels = [tf.gather(values, kept) for values in (boxes, data["groundtruth_classes"])]
    return image, *(preprocess_ops.clip_or_pad_to_fixed_size(values, 100) for values in labels)


def read(files, decoder, parse):
    config = config_definitions.DataConfig(input_path=files, global_batch_size=BATCH, is_training=True)
    dataset = input_reader.InputReader(config, decoder_fn=decoder.decode, parser_fn=parse).read()
    return lambda: iter(dataset)


def bare(files, decoder, parse):
    """The same work without the InputReader, whose interleaving and shuffling cost time."""
    records = tf.data.TFRecordDataset(tf.io.gfile.glob(files)).repeat()
    rows = records.map(lambda record: parse(decoder.decode(record)), num_parallel_calls=THREADS)
    dataset = rows.batch(BATCH, drop_remainder=True).prefetch(2)
    return lambda: iter(dataset)


def build(data, job, reader="InputReader"):
    if job == "segmentation":
        parser = segmentation_input.Parser([512, 512], aug_rand_hflip=True, aug_scale_min=0.5, aug_scale_max=2.0)
        files, parse = f"{data}/class_maps/*.tfrecord", parser.parse_fn(is_training=True)
        return (bare if reader == "bare" else read)(files, segmentation_input.Decoder(), parse)
    parser = retinanet_input.Parser(
        [SIDE, SIDE], 3, 7, 3, [0.5, 1, 2], 4, aug_rand_hflip=True, aug_scale_min=0.5, aug_scale_max=2, dtype="float32"
    )
    parse = parser.parse_fn(is_training=True) if job == "retinanet" else boxes_only
    return read(f"{data}/boxes/*.tfrecord", tf_example_decoder.TfExampleDecoder(), parse)


serve(build)
