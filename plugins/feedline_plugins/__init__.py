"""Feedline's own plugins. They arrive through the same entry point and hooks as anyone else's."""

import feedline


@feedline.hookimpl
def feedline_sources() -> list[type[feedline.Source]]:
    return feedline.plugins_in(f"{__name__}.sources", feedline.Source)


@feedline.hookimpl
def feedline_formats() -> list[type[feedline.Format]]:
    return feedline.plugins_in(f"{__name__}.formats", feedline.Format)


@feedline.hookimpl
def feedline_fields() -> list[type[feedline.Field]]:
    plain = [feedline.Field, feedline.Text, feedline.Classes, feedline.Waveform, feedline.Frames]
    planar = [feedline.Raster, feedline.Image, feedline.Masks, feedline.Boxes, feedline.Keypoints]
    spatial = [feedline.Points3D, feedline.Boxes3D]
    return [*plain, *planar, *spatial, *feedline.plugins_in(f"{__name__}.fields", feedline.Field)]


@feedline.hookimpl
def feedline_augmentations() -> list[type[feedline.Augmentation]]:
    return feedline.plugins_in(f"{__name__}.augmentations", feedline.Augmentation)


@feedline.hookimpl
def feedline_targets() -> list[type[feedline.Target]]:
    return feedline.plugins_in(f"{__name__}.targets", feedline.Target)


@feedline.hookimpl
def feedline_paddings() -> list[type[feedline.Padding]]:
    return feedline.plugins_in(f"{__name__}.padding", feedline.Padding)


@feedline.hookimpl
def feedline_samplers() -> list[type[feedline.Sampler]]:
    return feedline.plugins_in(f"{__name__}.samplers", feedline.Sampler)


@feedline.hookimpl
def feedline_importers() -> list[type[feedline.Importer]]:
    return feedline.plugins_in(f"{__name__}.sources", feedline.Importer)


@feedline.hookimpl
def feedline_models() -> list[type[feedline.Model]]:
    return feedline.plugins_in(f"{__name__}.models", feedline.Model)


@feedline.hookimpl
def feedline_metrics() -> list[type[feedline.Metric]]:
    return feedline.plugins_in(f"{__name__}.metrics", feedline.Metric)
