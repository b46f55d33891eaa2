import pytest

import feedline
from support import changed, example

NAMES = {1: "Car", 2: "bus", 3: "BUS"}


def kept(*wanted):
    start = example(classes=feedline.Classes([1, 2, 3], ("instances",), names=NAMES, count=3))
    return changed(start, {"filter_classes": {"keep": wanted}})["classes"].numpy().tolist()


def test_a_class_is_found_by_id_or_by_its_name_in_any_case():
    assert kept("car") == kept("CAR") == kept(1) == kept("1") == [1]
    assert kept("BUS") == [3]


@pytest.mark.parametrize("wanted", ["Bus", "van", 4])
def test_an_unknown_or_ambiguous_class_is_refused(wanted):
    with pytest.raises(feedline.ConfigError, match=f"keep: unknown class {wanted!r}"):
        kept(wanted)
