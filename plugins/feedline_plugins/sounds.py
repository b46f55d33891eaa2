"""Sound files, read by the library soundfile."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import feedline

SOUND_SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff")
USUAL_RATE = 16000


@contextmanager
def opened_sound(file: Path | bytes) -> Iterator[Any]:
    try:
        import soundfile
    except ImportError:
        raise feedline.Error("reading audio files needs soundfile: pip install 'feedline[audio]'") from None
    try:
        with soundfile.SoundFile(io.BytesIO(file) if isinstance(file, bytes) else file) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        problem = f"cannot be read as audio: {error.error_string} Convert or remove it."
        raise feedline.DataError(f"{_name(file)} {problem}") from None


def read_sound(file: Path | bytes, rate: int) -> tuple[np.ndarray, int, int]:
    """float32 [samples] of one channel at this rate; and the file's own rate and number of channels."""
    with opened_sound(file) as sound:
        channels, own = sound.read(dtype="float32", always_2d=True), sound.samplerate
    if not (channels.size and np.isfinite(channels).all()):
        raise feedline.DataError(f"{_name(file)} holds no samples, or some that are not finite. Remove it.")
    return channels.mean(1) if own == rate else _resampled(channels.mean(1), own, rate), own, channels.shape[1]


def _name(file: Path | bytes) -> object:
    return "it" if isinstance(file, bytes) else file


def _resampled(samples: np.ndarray, old: int, new: int) -> np.ndarray:
    """Band-limited, by cutting or extending the spectrum. Added silence keeps the end from wrapping round."""
    seconds = len(samples) // old + 2
    whole = np.fft.irfft(np.fft.rfft(samples, seconds * old), seconds * new) * (new / old)
    return whole[: -(-len(samples) * new // old)].astype(np.float32)
