"""Containers and pictures as public datasets have them."""

import io
import json
import tarfile

import numpy as np
import PIL.Image
import pytest
import soundfile

import feedline
from importer_support import each_row, grey, halves, index_under, read, tree
from support import encoded

BARE = ["mode=eval", "batch_size=2", "augment=null", "target=null", "padding=fit"]
LABEL = {"_type": "ClassLabel", "names": ["cat", "dog"]}


def tar(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def parquet(entries, **features):
    arrow = pytest.importorskip("pyarrow")
    table = arrow.Table.from_pylist(entries)
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pytest.importorskip("pyarrow.parquet").write_table(table, file := io.BytesIO())
    return file.getvalue()


def stored(content):
    return {"bytes": content, "path": None}


def loaded(experiment, files, *overrides):
    return list(each_row(feedline.load(experiment, [f"data.files={files}", *BARE, *overrides])))


def test_img2dataset_with_jpg_png_and_webp(tmp_path):
    first = {"a.jpg": grey(20, "JPEG"), "a.cls": b"0", "b.png": grey(40), "b.cls": b"1"}
    files = {"00000.tar": tar(first), "00001.tar": tar({"c.webp": grey(60, "WEBP"), "c.cls": b"1"})}
    files |= {"00000.parquet": parquet([{"status": "success"}]), "00001.parquet": parquet([{"status": "success"}])}
    found = loaded("classification", tree(tmp_path, files | {"00000_stats.json": "{}"}))
    assert [(round(row["image"][0, 0, 0], -1), row["classes"]) for row in found] == [(20, 0), (40, 1), (60, 1)]


def test_braces(tmp_path):
    tree(tmp_path, {f"{name}-00{n}.tar": tar({"a.cls": b"1"}) for name in "xyz" for n in range(4)})
    index = index_under(f"data.files='{tmp_path}/{{x,z}}-{{001..002}}.tar'")
    assert [file.name[-9:-4] for file in index.files] == ["x-001", "x-002", "z-001", "z-002"]
    with pytest.raises(feedline.DataError, match=r"no file matches .*x-004"):
        index_under(f"data.files='{tmp_path}/x-{{000..004}}.tar'")
    with pytest.raises(feedline.DataError, match="100000 names at most"):
        index_under("data.files='x-{0..99999999999}.tar'")


def test_a_test_split_of_withheld_labels_is_not_validated_on(tmp_path):
    files = {
        f"data/{split}-00000-of-00001.parquet": parquet([{"image": stored(grey(0)), "label": id}], label=LABEL)
        for split, id in (("train", 1), ("test", -1))
    }
    index = index_under(f"data.files={tree(tmp_path, files)}")
    assert (index.split.name, index.opposite) == ("train", None)
    assert len(index_under(f"data.files={tmp_path}", "data.split=unlabelled")) == 1


@pytest.mark.parametrize(("photo", "mask"), [("image", "annotation"), ("pixel_values", "label")])
def test_a_column_of_masks(tmp_path, photo, mask):
    entries, image = [{photo: stored(grey(20, "JPEG")), mask: stored(halves(1, 2))}], {"_type": "Image"}
    root = tree(tmp_path, {"train.parquet": parquet(entries, **{photo: image, mask: image})})
    assert index_under(f"data.files={root}").experiment == "segmentation"
    assert loaded("segmentation", root, "format.num_classes=3")[0]["class_map"][40, [10, 90]].tolist() == [1, 2]


def test_a_column_of_sound_files(tmp_path):
    def entry(rate, channels, kind):
        sound = np.sin(2 * np.pi * 200 * np.arange(rate // 4) / rate)[:, None].repeat(channels, 1) / 2
        soundfile.write(file := io.BytesIO(), sound, rate, format=kind)
        return {"audio": stored(file.getvalue()), "label": 1}

    table = parquet([entry(16000, 1, "WAV"), entry(8000, 2, "FLAC")], audio={"_type": "Audio"}, label=LABEL)
    found = loaded("audio_classification", tree(tmp_path, {"train.parquet": table}))
    for row in found:
        np.testing.assert_allclose(row["audio"][100:3900], np.sin(2 * np.pi * np.arange(100, 3900) / 80) / 2, atol=0.01)
    assert [(row["count_resampled_sounds"], row["count_sounds_mixed_down"]) for row in found] == [(0, 0), (1, 1)]


def test_pillow_decodes_what_tensorflow_cannot():
    pixels = np.random.default_rng(0).integers(0, 256, (8, 16, 3), np.uint8)
    source = [{"image": encoded(pixels, kind), "label": 0} for kind in ("TIFF", "PPM", "JPEG2000", "PNG")]
    found = each_row(feedline.load("classification", BARE, source=source))
    np.testing.assert_array_equal([row["image"] for row in found], [pixels] * 4)
    with pytest.raises(feedline.RecordError, match="Pillow cannot decode it"):
        each_row(feedline.load("classification", BARE, source=[{"image": source[1]["image"][:50], "label": 0}]))


def test_pnm_in_class_folders(tmp_path):
    files = {"stop/a.ppm": grey(20, "PPM"), "yield/b.pgm": b"P2\n# plain\n2 1\n65535\n0 40000\n"}
    found = {
        name: np.array(PIL.Image.open(io.BytesIO(each["encoded"][0])))
        for name, each in read(tree(tmp_path, files))[0].items()
    }
    assert (found["stop/a"][0, 0].tolist(), found["yield/b"].tolist()) == ([20] * 3, [[0, 40000]])


@pytest.mark.parametrize(
    ("bands", "options"), [(2, {}), (13, {}), (1, {"bigtiff": True}), (5, {"bigtiff": True, "byteorder": ">"})]
)
def test_arrays_as_tifffile_stores_them(bands, options):
    values = np.arange(16 * 24 * bands, dtype=np.uint16).reshape(16, 24, bands)
    pytest.importorskip("tifffile").imwrite(file := io.BytesIO(), values.squeeze(), **options)
    fields = f"format.fields={{scene:{{kind:raster,dtype:uint16,channels:{bands}}}}}"
    pipe = feedline.load("classification", [*BARE, "format=example", fields], source=[{"scene": file.getvalue()}])
    np.testing.assert_array_equal(each_row(pipe)[0]["scene"], values)
