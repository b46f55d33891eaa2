"""One more input of each kind, laid out as the code that writes or reads the real dataset has it."""

import io
import json

import numpy as np
import PIL.Image
import pytest

import feedline
from importer_support import grey, halves, index_under, read, tree
from support import parsed, rows

MAP = "image/segmentation/class/encoded"


def maps(root, *overrides):
    found = read(root, *overrides)[0]
    return {
        name: np.array(PIL.Image.open(io.BytesIO(each[MAP][0])))[40, [10, 90]].tolist() for name, each in found.items()
    }


def test_esc50(tmp_path):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write(sound := io.BytesIO(), np.zeros(441), 44100, format="WAV")
    lines = ["1-100032-A-0.wav,1,0,dog,True,100032,A", "2-7-A-14.wav,2,14,chirping_birds,False,7,A"]
    files = {f"audio/{line.split(',')[0]}": sound.getvalue() for line in lines} | {"meta/esc50-human.xlsx": "x"}
    tree(tmp_path, files | {"meta/esc50.csv": "\n".join(["filename,fold,target,category,esc10,src_file,take", *lines])})
    found = read(tmp_path, "data.source={name:table,fold:2}")[0]
    assert {name: each["label_text"] for name, each in found.items()} == {"audio/2-7-A-14": [b"chirping_birds"]}
    assert len(read(tmp_path)[0]) == 2


def test_gtsrb_has_ppm_files_and_a_table_in_each_class_folder(tmp_path):
    header = "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId\n"
    for id in 0, 14:
        table = f"{header}00000_00000.ppm;100;80;6;5;43;40;{id}\n"
        tree(tmp_path / f"{id:05}", {"00000_00000.ppm": grey(9 + id, "PPM"), f"GT-{id:05}.csv": table})
    found = read(tmp_path)[0]
    levels = {
        each["label"][0]: PIL.Image.open(io.BytesIO(each["encoded"][0])).getpixel((0, 0)) for each in found.values()
    }
    assert levels == {0: (9, 9, 9), 14: (23, 23, 23)}


def test_drive_as_mmsegmentation_converts_it(tmp_path):
    for split, name in ("training", "21"), ("validation", "01"):
        tree(tmp_path, {f"images/{split}/{name}.png": grey(9), f"annotations/{split}/{name}_manual1.png": halves(0, 1)})
    assert maps(tmp_path) == {"images/validation/01": [0, 1]}


def test_drive_as_it_is_published_has_the_field_of_view_in_its_folder_of_masks(tmp_path):
    files = {"images/21_training.tif": grey(9, "TIFF"), "mask/21_training_mask.gif": halves(255, 255, "GIF")}
    tree(tmp_path, files | {"1st_manual/21_manual1.gif": halves(0, 255, "GIF")})
    with pytest.raises(feedline.DataError, match="marker: 1st_manual"):
        read(tmp_path)
    assert maps(tmp_path, "data.source={name:class_maps,marker:1st_manual}") == {"images/21_training": [0, 1]}


def test_two_classes_in_a_gif_whose_levels_are_cut_at_128(tmp_path):
    tree(tmp_path, {"images/1.png": grey(9), "annotations/1.gif": halves(3, 252, "GIF")})
    assert maps(tmp_path, "data.source={name:class_maps,threshold:128}") == {"images/1": [0, 1]}


def test_img2dataset_with_captions_and_a_failed_download(tmp_path):
    webdataset, arrow = pytest.importorskip("webdataset"), pytest.importorskip("pyarrow.parquet")
    about = [
        {"key": "000000000", "label": 3, "error_message": None},
        {"key": "000000001", "label": 1, "error_message": "404"},
    ]
    with open(tmp_path / "00000.tar", "wb") as file, webdataset.TarWriter(file) as writer:
        writer.write(
            {"__key__": "000000000", "webp": grey(60, "WEBP"), "txt": "", "json": json.dumps(about[0], indent=4)}
        )
    arrow.write_table(pytest.importorskip("pyarrow").Table.from_pylist(about), tmp_path / "00000.parquet")
    fields = (index := index_under(f"data.files={tmp_path}")).schema.fields
    assert (len(index), fields["image"]["key"], parsed(index.read(0))[fields["label"]["key"]]) == (1, "webp", [3])


def test_ucf101_beside_its_lists(tmp_path):
    av = pytest.importorskip("av")
    with av.open(file := io.BytesIO(), "w", "avi") as output:
        stream = output.add_stream("mpeg4", 25, width=48, height=32)
        for frame in [av.VideoFrame.from_ndarray(np.zeros((32, 48, 3), np.uint8), "rgb24")] * 3 + [None]:
            output.mux(stream.encode(frame))
    names = ["Archery/v_Archery_g01_c01.avi", "Biking/v_Biking_g08_c01.avi"]
    tree(tmp_path, {f"UCF-101/{name}": file.getvalue() for name in names})
    tree(tmp_path, {"ucfTrainTestlist/trainlist01.txt": f"{names[1]} 2\r\n"})
    found = read(tmp_path / "UCF-101")[0]
    assert [found[name[:-4]]["string"] for name in names] == [[b"Archery"], [b"Biking"]]


def test_tiled_and_compressed_bigtiff_with_13_planes(tmp_path):
    tifffile = pytest.importorskip("tifffile")
    bands = np.random.default_rng(0).integers(0, 9999, (13, 32, 48), np.uint16)
    options = {"planarconfig": "separate", "photometric": "minisblack", "tile": (16, 16), "compression": "zlib"}
    tifffile.imwrite(file := io.BytesIO(), bands, bigtiff=True, **options)
    fields = {"bands": {"kind": "raster", "channels": 13, "dtype": "uint16"}}
    config = {"format": {"name": "example", "fields": fields}, "mode": "eval", "batch_size": 1, "image_size": [32, 48]}
    found = rows(feedline.Pipeline(config | {"augment": {"resize": {}}}, source=[{"bands": file.getvalue()}]))
    np.testing.assert_array_equal(found["bands"][0], np.moveaxis(bands, 0, -1))
