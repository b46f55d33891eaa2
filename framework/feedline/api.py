"""The public names. Use them as `feedline.NAME`: the modules behind them are free to change."""

from feedline.base.panels import Panels
from feedline.base.rng import Rng
from feedline.base.tensors import check, pad_or_clip
from feedline.config.options import derived
from feedline.config.settings import Fraction, Size
from feedline.data.protos import serialize
from feedline.data.schema.schema import Schema
from feedline.data.schema.stored_keys import StoredKey
from feedline.data.source import Source
from feedline.engine.plan.epoch import Epoch
from feedline.engine.plan.survey import Survey
from feedline.engine.run.counts import Counts
from feedline.errors import ConfigError, DataError, Error, PluginError, RecordError, under_key, unknown
from feedline.example.example import Example
from feedline.example.field import Classes, Field, Length, Text
from feedline.example.image import Image, Masks
from feedline.example.planar import Boxes, Keypoints, Planar
from feedline.example.raster import Raster
from feedline.example.spatial import Boxes3D, Camera, Points3D
from feedline.example.temporal import Frames, Waveform
from feedline.geometry.transform import Transform
from feedline.geometry.view import View
from feedline.pipeline import Pipeline, load
from feedline.plugin.build import Steps, build_plugin
from feedline.plugin.configs import compose, install_configs
from feedline.plugin.conversion import Conversion, Deferred
from feedline.plugin.hooks import hookimpl, plugins_in
from feedline.plugin.kinds import Augmentation, Format, Importer, Metric, Model, Padding, Sampler, Target, Tensors
from feedline.plugin.record import Record
from feedline.plugin.registry import field_kinds, register
from feedline.render.color import to_uint8
from feedline.render.kernel import Kernel
from feedline.results.way_back import boxes_to_source, points_to_source

__all__ = [
    "Augmentation",
    "Boxes",
    "Boxes3D",
    "Camera",
    "Classes",
    "ConfigError",
    "Conversion",
    "Counts",
    "DataError",
    "Deferred",
    "Epoch",
    "Error",
    "Example",
    "Field",
    "Format",
    "Fraction",
    "Frames",
    "Image",
    "Importer",
    "Kernel",
    "Keypoints",
    "Length",
    "Masks",
    "Metric",
    "Model",
    "Padding",
    "Panels",
    "Pipeline",
    "Planar",
    "PluginError",
    "Points3D",
    "Raster",
    "Record",
    "RecordError",
    "Rng",
    "Sampler",
    "Schema",
    "Size",
    "Source",
    "Steps",
    "StoredKey",
    "Survey",
    "Target",
    "Tensors",
    "Text",
    "Transform",
    "View",
    "Waveform",
    "boxes_to_source",
    "build_plugin",
    "check",
    "compose",
    "derived",
    "field_kinds",
    "hookimpl",
    "install_configs",
    "load",
    "pad_or_clip",
    "plugins_in",
    "points_to_source",
    "register",
    "serialize",
    "to_uint8",
    "under_key",
    "unknown",
]
