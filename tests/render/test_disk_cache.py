"""The cache of decoded images that processes share."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from feedline.cli import main
from feedline.render.decode import reader
from feedline.render.decode.disk_cache import DiskCache, folder_lock, images_folder
from support import detection, encoded, rows, small, smooth_image, write_records

SIZE = 16 + 6 * 9 * 3


pytestmark = pytest.mark.usefixtures("own_cache")


def picture(number):
    return smooth_image(6, 9, number)


def stored():
    return sorted(images_folder().glob("*/*"))


def fetch_all(cache, count=10):
    """The numbers of the pictures that had to be decoded."""
    decoded = []
    for number in range(count):
        pixels = cache.get(number, lambda number=number: decoded.append(number) or picture(number))
        np.testing.assert_array_equal(pixels, picture(number))
    return decoded


def test_a_later_run_decodes_nothing_and_gets_the_same_batches(tmp_path, monkeypatch, capsys):
    photos = [{**detection(), "image/encoded": encoded(smooth_image(seed=n), "JPEG")} for n in range(3)]
    files, colored = write_records(tmp_path / "data", [*photos, detection()]), "augment.brightness={}"
    plain, cached = small(files, colored), small(files, colored, "pixels.cache=disk")
    expected = rows(plain, 3)["image"]
    np.testing.assert_array_equal(rows(cached, 3)["image"], expected)
    assert len(stored()) == 4 and cached.state(1) == plain.state(1)
    with monkeypatch.context() as patch:
        patch.setattr(reader, "decode", None)
        np.testing.assert_array_equal(rows(cached, 3)["image"], expected)
    assert main(["cache"]) == 0 and "images" in capsys.readouterr().out
    assert main(["cache", "clear"]) == 0 and not stored()
    np.testing.assert_array_equal(rows(cached, 3)["image"], expected)


def test_writers_at_the_same_time_keep_to_the_budget_and_count_each_image_once():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fetch_all, [DiskCache(6.5 * SIZE) for _ in range(4)]))
    assert len(stored()) == 6
    assert fetch_all(DiskCache(8 * SIZE)) == [6, 7, 8, 9]
    assert fetch_all(DiskCache(8 * SIZE)) == [8, 9]


def test_what_a_crash_leaves_is_made_again():
    fetch_all(DiskCache(2**20))
    for path, size in zip(stored(), [0, 5, 12, SIZE - 1], strict=False):
        os.truncate(path, size)
    (images_folder() / ".partial").write_bytes(b"half")
    assert len(fetch_all(DiskCache(2**20))) == 4
    assert fetch_all(DiskCache(2**20)) == []


@pytest.mark.parametrize("place", [0, 5, 16, 5000, -1])
def test_a_damaged_image_is_decoded_anew_and_once(place):
    pixels, decoded = smooth_image(50, 61), []
    for damage in True, False, False:
        found = DiskCache(pixels.size + 16).get(0, lambda: decoded.append(1) or pixels)
        np.testing.assert_array_equal(found, pixels)
        if damage:
            data = bytearray(stored()[0].read_bytes())
            data[place] ^= 1
            stored()[0].write_bytes(data)
    assert len(decoded) == 2


def test_a_cache_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "file/cache"))
    monkeypatch.setattr("feedline.base.cache.log.warning", (warnings := []).append)
    fetch_all(DiskCache(2**20))
    assert len(warnings) == 1 and "file/cache" in warnings[0] and str(images_folder().parent) in warnings[0]


def test_a_full_disk_is_told_once_and_stops_nothing(monkeypatch):
    def full(*paths):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    monkeypatch.setattr("feedline.render.decode.disk_cache.log.warning", (warnings := []).append)
    assert len(fetch_all(DiskCache(2**20))) == 10
    assert len(warnings) == 1 and "No space left" in warnings[0]
    assert not stored() and not (images_folder() / ".partial").exists()


def test_a_writer_that_is_suspended_is_waited_for_once(monkeypatch):
    waits = []
    monkeypatch.setattr(
        "feedline.render.decode.disk_cache.folder_lock", lambda *given: waits.append(1) or folder_lock(given[0], 0)
    )
    with folder_lock(images_folder(), 0):
        assert len(fetch_all(DiskCache(2**20))) == 10
    assert len(waits) == 1 and not stored()


def test_a_link_to_another_disk_is_emptied_and_kept(tmp_path):
    (tmp_path / "other").mkdir()
    images_folder().symlink_to(tmp_path / "other")
    fetch_all(DiskCache(2**20))
    assert main(["cache", "clear"]) == 0 and images_folder().is_symlink() and not list((tmp_path / "other").iterdir())
