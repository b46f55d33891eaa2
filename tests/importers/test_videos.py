"""Video files, against PyAV's own decoding of every frame in turn."""

import io
import json

import numpy as np
import pytest

import feedline
from feedline_plugins import videos
from importer_support import each_row, tree

av = pytest.importorskip("av")


def video(container="mp4", codec="libx264", count=40, shade=0, rotation=0, **options):
    """48 wide and 32 high, with a bar that moves."""
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(codec, 25, {"g": "8", "bf": "2", **options}, width=48, height=32)
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(count):
            pixels = np.full((32, 48, 3), shade, np.uint8)
            pixels[:20, number : number + 6] = 255, 200, 90
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        output.mux(stream.encode())
    return file.getvalue()


def all_frames(file):
    return [frame.to_ndarray(format="rgb24") for frame in av.open(io.BytesIO(file)).decode(video=0)]


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [
        ("mp4", "libx264", {}),
        ("mp4", "libx264", {"x264-params": "open-gop=1"}),
        ("avi", "mpeg4", {}),
        ("avi", "mpeg4", {"bf": "0"}),
        ("avi", "libx264", {}),
        ("webm", "libvpx", {}),
        ("mpeg", "mpeg2video", {}),
    ],
)
def test_frames_are_those_of_a_whole_decoding(container, codec, options):
    expected = all_frames(file := video(container, codec, **options))
    assert videos.video_shape(file) == (40, 32, 48)
    for numbers in [39, 0, 17, 17], *([number] for number in range(40)):
        found = videos.read_frames(file, numbers)
        assert all((found[number] == expected[number]).all() for number in numbers), numbers


def test_only_the_frames_after_the_last_key_frame_are_decoded(monkeypatch):
    decoded, original = [], videos._decoded
    monkeypatch.setattr(videos, "_decoded", lambda *given: (decoded.append(f) or f for f in original(*given)))
    videos.read_frames(video(), [34, 35])
    assert len(decoded) <= 8


def test_a_phone_video_is_turned_upright():
    file = video(rotation=-90)
    assert videos.video_shape(file) == (40, 48, 32)
    assert (videos.read_frames(file, [3])[3] == np.rot90(all_frames(file)[3], -1)).all()


def test_a_playlist_is_not_followed(tmp_path):
    tree(tmp_path, {"a.mp4": video()})
    with pytest.raises(feedline.DataError, match="cannot be read as a video"):
        videos.video_shape(f"ffconcat version 1.0\nfile {tmp_path}/a.mp4\n".encode())


def test_rows_hold_the_middle_frames_and_a_damaged_file_is_skipped(tmp_path):
    files = {"walk/a.mp4": video(), "run/b.avi": video("avi", "mpeg4", 20, 60), "run/cut.mp4": video()[:900]}
    steps = (
        "augment={sample_frames:{count:3,stride:2},resize:{}}",
        "image_size=[32,48]",
        "target=null",
        "on_bad_record=skip",
    )
    pipe = feedline.load("clips", [f"data.files={tree(tmp_path, files)}", "mode=eval", "augment=null", *steps])
    found = {pipe.fields["classes"].names[row["classes"]]: row["image"] for row in each_row(pipe)}
    np.testing.assert_array_equal(found["walk"], all_frames(files["walk/a.mp4"])[18:23:2])
    np.testing.assert_array_equal(found["run"], all_frames(files["run/b.avi"])[8:13:2])


@pytest.mark.slow
def test_every_command_takes_a_folder_of_videos(tmp_path, command):
    names = [f"{split}/{name}/{n}.mp4" for split in ("train", "val") for name in ("dark", "light") for n in range(2)]
    tree(tmp_path / "d", {name: video(shade=n + 150 * ("light" in name), count=12) for n, name in enumerate(names)})
    given = "experiment=clips", "data.files=d"
    assert "experiment=clips" in command("inspect", "d")[1]
    status, text = command("check", *given)
    assert status == 0 and "two splits" not in text, text
    for arguments in ("preview", *given), ("train", *given, "train.epochs=1", "hydra.run.dir=run"), ("evaluate", "run"):
        status, text = command(*arguments)
        assert status == 0, text
    status, text = command("predict", "run", "d/val/dark", "d/val/light/0.mp4")
    assert status == 0, text
    results = json.loads((tmp_path / "predictions/results.json").read_text())
    assert len(results) == 3 and {each["class_name"] for each in results} <= {"dark", "light"}
    assert "cannot be exported" in command("export", "run", "served")[1]
