"""The tables that map other libraries' settings to Feedline's."""

import re
from pathlib import Path

import pytest
import yaml

import feedline
from feedline.plugin.build import build_chain

_, TIMM, ULTRALYTICS, TORCHVISION = (
    (Path(__file__).parents[2] / "docs/coming-from.md").read_text("utf-8").split("\n## ")
)


def cells(section):
    rows = [line.split(" | ")[1] for line in section.splitlines() if line.startswith("| ")][1:]
    return [each for row in rows for each in re.findall("`(.+?)`", row)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "section"), [("deit", TIMM), ("yolo", ULTRALYTICS)], ids=["timm", "ultralytics"]
)
def test_all_overrides_together_give_a_batch(experiment, section):
    overrides = [each for each in cells(section) if not each.startswith("multi_scale")]  # it would trace three times
    pipe = feedline.load(experiment, [*overrides, "data.demo_records=16"])
    assert len(overrides) > 15 and next(iter(pipe.dataset()))[0]["image"].shape[1:3] == pipe.settings.image_size


def test_torchvisions_steps_exist_with_those_options():
    chains = [build_chain(feedline.Augmentation, yaml.safe_load(f"{{{each}}}")) for each in cells(TORCHVISION)]
    assert len(chains) == 15 and all(chains)
