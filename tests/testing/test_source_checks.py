"""Each check of a source catches one that is broken on purpose."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.testing import Conformance, check_plugin
from feedline.testing.kit.checks import CHECKS


@dataclass(frozen=True)
class Lines(feedline.Source):
    """One JSON row on each line."""

    suffixes = (".lines",)

    def build_index(self):
        return {"count": len([json.loads(line) for line in self.lines()])}

    def lines(self):
        return Path(self.path).read_text().splitlines()

    def read(self, number):
        row = json.loads(self.lines()[number])
        return row | {"image": bytes.fromhex(row["image"])}

    def write_samples(self, folder, rows):
        (folder / "a.lines").write_text("\n".join(json.dumps(row | {"image": row["image"].hex()}) for row in rows))
        return folder / "a.lines"


class Unrecognized(Lines):
    suffixes = (".other",)


class Mislabelled(Lines):
    def read(self, number):
        return super().read(number) | {"label": 9}


class ScansBackwards(Lines):
    def scan(self):
        return map(self.read, reversed(range(len(self))))


class KnownBySize(Lines):
    def fingerprint(self):
        return str(os.path.getsize(self.path))


class DropsACutLine(Lines):
    def lines(self):
        return [line for line in super().lines() if line.endswith("}")]


class OpsReadOtherRecords(Lines):
    def offsets(self):
        return np.arange(len(self))

    def read_op(self, path, offset):
        return tf.strings.as_string(offset)

    def scan_op(self, path, compression):
        return tf.data.TextLineDataset(path)


FAULTS = {
    "recognizes_its_files": (Unrecognized, "no installed source recognises"),
    "reads_what_was_written": (Mislabelled, "does not hold the image and the label"),
    "same_record_every_way": (ScansBackwards, "`scan` and `read` give different records"),
    "fingerprint_follows_the_records": (KnownBySize, "a changed label leaves the fingerprint"),
    "notices_a_cut": (DropsACutLine, "passes for a shorter one"),
    "epochs_and_resume": (OpsReadOtherRecords, "a dataset gets other records than `read`"),
}


def test_the_sound_source_passes():
    assert set(check_plugin(Lines, graph=False)) == {"documented", *FAULTS} - {"epochs_and_resume"}


@pytest.mark.parametrize("check", [name for name, each in CHECKS.items() if each.kinds == ["source"]])
def test_a_check_catches(check):
    plugin, message = FAULTS[check]
    with pytest.raises(AssertionError, match=f"fails {check}: .*{message}"):
        type("Test", (Conformance,), {"plugin": plugin})().test_conforms(check)
