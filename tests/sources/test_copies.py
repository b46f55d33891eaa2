"""Local copies of remote, compressed and scanned files."""

import gzip
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
import tensorflow as tf

import feedline
from feedline.data.storage.copies import Copies, NoRoom
from support import NUMBER_FORMAT, index_of, parsed, proto, rows, write_records

RECORDS = [proto({"number": n, "noise": bytes(1000)}) for n in range(60)]


pytestmark = pytest.mark.usefixtures("own_cache")


def numbers(files, mode="train", **data):
    config = {"data": {"files": str(files), **data}, "format": NUMBER_FORMAT, "batch_size": 10, "mode": mode}
    return feedline.Pipeline(config)


def write_shards(root, compression=None):
    return [write_records(f"{root}/{n}.tfrecord", RECORDS[n * 20 :][:20], compression) for n in range(3)]


def test_a_remote_file_is_opened_twice_at_the_start_and_never_in_an_epoch(tmp_path, monkeypatch):
    write_shards(tmp_path)
    remote, opens, open_file = write_shards(f"ram://{tmp_path.name}"), Counter(), tf.io.gfile.GFile
    monkeypatch.setattr(tf.io.gfile, "GFile", lambda path, mode: opens.update([path]) or open_file(path, mode))
    pipe = numbers(f"ram://{tmp_path.name}")
    for path in remote:
        tf.io.gfile.remove(path)  # so that no op can open it either
    assert rows(pipe, 12)["number"].tolist() == rows(numbers(tmp_path), 12)["number"].tolist()
    assert [opens[path] for path in remote] == [2] * 3  # to recognise it, and to fetch it
    assert pipe.locate(21)[:2] == (remote[1], 1)


def test_a_remote_file_that_is_written_again_is_fetched_again(tmp_path):
    for record in RECORDS[1:3]:
        assert index_of(write_records(f"ram://{tmp_path.name}/a.tfrecord", [record])).read(0) == record


def test_remote_data_that_does_not_fit_is_read_where_it_is_with_a_warning(tmp_path, caplog):
    remote = write_shards(f"ram://{tmp_path.name}")
    index = index_of(remote, local_copy_gb=40_000 / 2**30)
    assert [file.source.path for file in index.files] == remote and index.read(59) == RECORDS[59]
    assert "`data.local_copy_gb`" in caplog.text and "`data.read=stream`" in caplog.text


def test_a_compressed_file_is_read_at_random_from_a_copy_and_named_by_its_own_path(tmp_path):
    (path := tmp_path / "a.tfrecord.gz").write_bytes(gzip.compress(Path(write_shards(tmp_path)[0]).read_bytes()[:-5]))
    index = index_of(path, read="random")
    assert not index.streams and [index.read(n) for n in (18, 0)] == [RECORDS[18], RECORDS[0]]
    with pytest.raises(feedline.RecordError, match=r"a\.tfrecord\.gz, record 19: the file is cut off"):
        index.read(19)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(feedline.DataError, match=r"a\.tfrecord\.gz cannot be decompressed"):
        index_of(path, read="random")
    with pytest.raises(feedline.DataError, match=r"do not fit `data\.local_copy_gb`.*`data\.read=stream`"):
        index_of(write_shards(tmp_path, "ZLIB"), read="random", local_copy_gb=1e-5)


@dataclass(frozen=True)
class Lines(feedline.Source):
    """It cannot seek."""

    suffixes = (".lines",)

    def scan(self):
        for line in Path(self.path).read_text().split():
            yield {"number": int(line) if line.isdecimal() else object()}


def test_a_source_that_only_scans_is_shuffled_from_a_copy_or_streamed(tmp_path, own_registry, caplog):
    feedline.register(Lines)
    (path := tmp_path / "a.lines").write_text("\n".join(map(str, range(60))))
    write_shards(tmp_path)
    assert rows(numbers(path), 6)["number"].tolist() == rows(numbers(f"{tmp_path}/*.tfrecord"), 6)["number"].tolist()
    assert rows(numbers(path, "eval", read="stream"))["number"].tolist() == list(range(60))
    path.write_text("0 x 2")
    for index in index_of(path, local_copy_gb=0), index_of(path):
        assert index.read(2) == proto({"number": 2})
        with pytest.raises(
            feedline.RecordError, match=r"a\.lines, record 1, field 'number': its value cannot be stored"
        ):
            index.read(1)
    assert "takes a long read" in caplog.text


@pytest.mark.slow
def test_only_copies_that_no_running_process_uses_make_room():
    script = "from feedline.data.storage.copies import Copies; print(Copies(100).path('ended', [bytes(40)]))"
    ended = Path(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.strip()
    )
    copies = Copies(100)
    used = Path(copies.path("used", [bytes(40)]))
    assert ended.exists() and copies.fits(20) and ended.exists()
    copies.path("new", [bytes(25)] * 2)
    assert used.exists() and not ended.exists()
    with pytest.raises(NoRoom):
        copies.path("too much", [bytes(6)] * 2)
    assert sorted(path.stat().st_size for path in used.parent.iterdir() if not path.suffix) == [40, 50]


def test_a_copy_of_records_that_name_files_is_made_anew_when_one_changes(tmp_path, own_registry):
    @feedline.register
    @dataclass(frozen=True)
    class Listing(feedline.Source):
        """A path on each line."""

        suffixes = (".listing",)

        def scan(self):
            return ({"file": Path(line)} for line in Path(self.path).read_text().splitlines())

    (tmp_path / "a.listing").write_text(f"{tmp_path / 'a'}\n{tmp_path / 'b'}")
    (tmp_path / "a").write_bytes(b"same")
    for contents in b"old", b"new":
        (tmp_path / "b").write_bytes(contents)
        assert parsed(index_of(tmp_path / "a.listing").read(1)) == {"file": [contents]}
