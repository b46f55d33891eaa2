"""Video files, read by PyAV."""

from __future__ import annotations

import bisect
import io
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import feedline

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
# FFmpeg also knows playlists, which would make it open other files and addresses.
_OPTIONS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegvideo,mpegts,asf"}


@contextmanager
def opened_video(file: Path | bytes) -> Iterator[Any]:
    """Its first stream of pictures."""
    try:
        import av
    except ImportError:
        raise feedline.Error("reading video files needs PyAV: pip install 'feedline[video]'") from None
    name, stored = ("it", io.BytesIO(file)) if isinstance(file, bytes) else (file, file.open("rb"))
    try:
        with stored, av.open(stored, options=_OPTIONS, metadata_errors="replace") as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise EOFError("it has no pictures")
            container.streams.video[0].thread_count = 1  # the pipeline has a thread for each core already
            yield container.streams.video[0]
    except (av.FFmpegError, EOFError) as error:
        reason = getattr(error, "strerror", error)
        raise feedline.DataError(f"{name} cannot be read as a video: {reason}. Convert or remove it.") from None


def video_shape(file: bytes) -> tuple[int, int, int]:
    """The number of frames, and their height and width as players show them."""
    with opened_video(file) as stream:
        packets = _packets(stream)
        frames = _decoded(stream, packets)
        if (first := next(frames, None)) is None:
            raise EOFError("it has no frame")
        count = len(times) if (times := _times(stream, packets)) else 1 + sum(1 for _ in frames)
        return (count, first.width, first.height) if _turns(first) % 2 else (count, first.height, first.width)


def read_frames(file: bytes, numbers: Sequence[int]) -> dict[int, np.ndarray]:
    """RGB pixels by the frame's number. Decoding starts at the key frame before each, and ends at the last."""
    found: dict[int, np.ndarray] = {}
    with opened_video(file) as stream:
        packets = _packets(stream)
        times = _times(stream, packets)
        keys = [at for at, packet in enumerate(packets) if packet.is_keyframe and times]

        def start(number: int) -> int:
            before = bisect.bisect_right(keys, times[number], key=lambda at: packets[at].pts) if times else 0
            return keys[before - 1] if before else 0

        for first, group in itertools.groupby(sorted(set(numbers)), start):
            wanted = {times[number] if times else number: number for number in group}
            for position, frame in enumerate(_decoded(stream, packets[first:])):
                if (number := wanted.pop(frame.pts if times else position, None)) is not None:
                    found[number] = np.rot90(frame.to_ndarray(format="rgb24"), _turns(frame))
                if not wanted:
                    break
            if wanted:
                raise EOFError(f"its frame {min(wanted.values())} is cut off or damaged")
    return found


def _packets(stream: Any) -> list[Any]:
    return [packet for packet in stream.container.demux(stream) if packet.size]


def _times(stream: Any, packets: list[Any]) -> list[int]:
    """When each frame is shown. It is empty if the file does not tell, and frames must be counted from the start.

    AVI and ASF store only the order of decoding, which is another where frames refer to later ones.
    """
    times = [packet.pts for packet in packets if not packet.is_discard]
    reordered = stream.container.format.name in ("avi", "asf") and stream.codec_context.has_b_frames
    return [] if reordered or None in times or len(set(times)) < len(times) else sorted(times)


def _decoded(stream: Any, packets: list[Any]) -> Iterator[Any]:
    stream.codec_context.flush_buffers()
    for packet in *packets, None:  # None asks for the frames that the decoder still holds
        yield from stream.codec_context.decode(packet)


def _turns(frame: Any) -> int:
    """Quarter turns to the left. Phones store an upright video on its side."""
    return round(frame.rotation / 90) % 4
