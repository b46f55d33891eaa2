from dataclasses import replace

import numpy as np
import pytest

import feedline
import support
from feedline_plugins.targets.contiguous_classes import ContiguousClasses

TARGET = replace(ContiguousClasses(ids=(7, 2, 4)), rank=0)


def test_the_gaps_of_a_label_map_close_and_padding_is_minus_1(tmp_path):
    (tmp_path / "map").write_text("".join(f"item {{ id: {id} name: 'n{id}' }}\n" for id in (90, 1, 13)))
    records = [support.detection([(9, 6, 45, 30)] * len(ids), ids) for ids in ([90, 1], [], [13])]
    options = ["mode=eval", f"format.label_map={tmp_path / 'map'}", "target.contiguous_classes={}", "batch_size=3"]
    pipe = support.small(support.write_records(tmp_path / "a", records), *options)
    rows = support.rows(pipe)
    assert rows["classes"].tolist() == [[2, 0, -1], [-1, -1, -1], [1, -1, -1]]
    assert pipe.fields["classes"].names == {0: "n1", 1: "n13", 2: "n90"} and pipe.survey.class_count() == 3
    assert pipe.targets["contiguous_classes"].decode(rows)["classes"].tolist() == [[90, 1, -1], [-1] * 3, [13, -1, -1]]


def test_soft_labels_and_scores_keep_their_classes():
    soft = feedline.Classes(np.float32([0, 0.25, 0, 0, 0, 0, 0.75]), first=1)
    shares = TARGET(support.example(classes=soft))["classes"].numpy()
    assert shares.tolist() == [0.75, 0.25, 0]
    by_id = TARGET.decode({"classes": shares[None]})["classes"][0]
    assert by_id[[7, 2, 4]].tolist() == [0.75, 0.25, 0] and np.isneginf(np.delete(by_id, [7, 2, 4])).all()


def test_an_unlisted_id_is_a_fault():
    with pytest.raises(feedline.RecordError, match="the id 3 is not among"):
        TARGET(support.example(classes=feedline.Classes(3)))
