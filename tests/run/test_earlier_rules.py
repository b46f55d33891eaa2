"""Stored runs go on under configs that are now refused."""

import pytest

import feedline
import support


def test_a_mix_leaves_whole_numbers_the_rows_own(tmp_path):
    picture = support.encoded(support.smooth_image(16, 24))
    files = support.write_records(tmp_path / "a", [{"image": picture, "camera": n} for n in (3, 7)])
    fields = {"image": {"kind": "image"}, "camera": {"type": "int64"}}
    config = {"format": {"name": "example", "fields": fields}, "image_size": [16, 24], "batch_size": 2}
    config["augment"] = {"resize": {}, "mixup": {}}
    with pytest.raises(feedline.ConfigError, match="bookkeeping"):
        feedline.Pipeline(config | {"data": {"files": files}})
    rows = support.rows(feedline.Pipeline(config | {"data": {"files": files, "earlier_rules": True}}), 1)
    assert rows["camera"].tolist() == [(3, 7)[record] for record in rows["record"]]


def test_a_gain_may_follow_a_spectrogram():
    options = ["data.demo_records=4", "augment.late={name:audio_gain}"]
    with pytest.raises(feedline.ConfigError, match="before: log_mel"):
        feedline.load("audio_classification", options)
    state = feedline.load("audio_classification", [*options, "data.earlier_rules=true"]).state(1)
    assert [key for key in state["fingerprint"] if key.startswith("augment.late")] == ["augment.late.name"]
