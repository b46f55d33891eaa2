import numpy as np
import pytest
import tensorflow as tf

import feedline
import support
from feedline.plugin.build import build_plugin

OFF = feedline.Rng(row=None)


def step(name, **options):
    return build_plugin(feedline.Augmentation, options, name)


def sound(samples, rate=16000):
    return support.example(audio=feedline.Waveform(np.float32(samples), sample_rate=rate))


def clock(length, hops, rate=16000):
    """Every value is 1 plus the number of the sample that it belongs to."""
    frames = {f"at_{n}": feedline.Frames(np.float32(np.arange(0, length, h) + 1), hop=h) for n, h in enumerate(hops)}
    return sound(np.arange(length) + 1, rate).set(**frames)


def noise(length):
    return np.random.default_rng(0).uniform(-1, 1, length)


@pytest.mark.parametrize("hops", [(64,), (64, 160, 1), (176.4,), (0.5,)])
def test_frames_stay_aligned_under_crop_clip_and_pad(hops):
    starts = set()
    for seed in range(4):
        cropped = step("audio_crop", seconds=0.25).apply(clock(9001, hops), feedline.Rng(seed))
        start = float(cropped["audio"][0])
        starts.add(start)
        np.testing.assert_array_equal(cropped["audio"], start + np.arange(4000))
        for size in 3000, 5000:
            for number, hop in enumerate(hops):
                places = np.arange(0, size, hop)
                expected = np.where(places < 4000, start + places, 0)
                np.testing.assert_allclose(cropped.fit("time", size)[f"at_{number}"], expected, atol=1e-2)
    assert len(starts) > 1


def test_crop_takes_the_middle_in_evaluation_and_leaves_short_sounds():
    crop = step("audio_crop", seconds=0.25)
    assert crop.apply(clock(10000, ()), OFF)["audio"][0] == 3001
    np.testing.assert_array_equal(crop.apply(clock(100, (64,)), feedline.Rng())["at_0"], [1, 65])


@pytest.mark.parametrize(("wrap", "length"), [(False, 1000), (False, 1024), (True, 1024)])
def test_shift(wrap, length):
    delays = []
    for seed in range(8):
        rng = feedline.Rng(seed)
        shifted = step("audio_shift", seconds=0.02, wrap=wrap).apply(clock(length, (64,)), rng)
        delays.append(int(rng.drawn[0][1]) * 64)
        source = np.arange(length) - delays[-1]
        expected = source % length + 1 if wrap else np.where((source >= 0) & (source < length), source + 1, 0)
        np.testing.assert_array_equal(shifted["audio"], expected)
        np.testing.assert_array_equal(shifted["at_0"], expected[::64])
    assert -320 <= min(delays) < 0 < max(delays) <= 320


def test_stored_loudness_follows_the_gain():
    start = sound(noise(40)).set(loudness_db=feedline.Frames([-30.0, -20], hop=20))
    end = step("audio_gain", db=[-6, -6]).apply(start, feedline.Rng())
    assert end["loudness_db"].numpy().tolist() == [-36, -26]


@pytest.mark.parametrize("name", ["audio_gain", "audio_noise"])
def test_a_change_that_a_spectrogram_would_miss_is_refused(name):
    start = step("log_mel").apply(sound(noise(1000)), OFF)
    with pytest.raises(feedline.ConfigError, match="before: log_mel"):
        step(name).apply(start, feedline.Rng())
    assert not np.array_equal(step(name, after_spectrogram=True).apply(start, feedline.Rng())["audio"], start["audio"])


def test_gain_and_noise_have_their_stated_levels():
    samples = noise(20000) * 0.1
    louder = step("audio_gain", db=[20, 20]).apply(sound(samples), feedline.Rng())["audio"]
    np.testing.assert_allclose(louder, samples * 10, rtol=1e-5)
    added = step("audio_noise", snr_db=[15, 15]).apply(sound(samples), feedline.Rng())["audio"].numpy() - samples
    assert 10 * np.log10(np.mean(samples**2) / np.mean(added**2)) == pytest.approx(15, abs=0.2)


def reference_log_mel(samples, rate, window, hop, fft_size, bands, center, low, high):
    if center:
        samples = np.pad(samples, (window // 2, window - window // 2))
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(window) / window)
    starts = range(0, len(samples) - window + 1, hop)
    power = np.array([np.abs(np.fft.rfft(samples[at : at + window] * hann, fft_size)) ** 2 for at in starts])
    edges = 700 * np.expm1(np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2))
    hz = np.arange(fft_size // 2 + 1) * rate / fft_size
    return np.log(np.stack([power @ np.interp(hz, edges[n : n + 3], [0, 1, 0]) for n in range(bands)], 1) + 1e-6)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize(("rate", "window", "hop", "fft_size"), [(16000, 400, 160, 400), (8000, 201, 77, 256)])
def test_log_mel_equals_numpy(center, rate, window, hop, fft_size):
    options = {"window": window, "hop": hop, "fft_size": fft_size, "bands": 40, "center": center}
    found = step("log_mel", low_hz=20, high_hz=3800, **options).apply(sound(noise(3003), rate), OFF)["log_mel"]
    np.testing.assert_allclose(found, reference_log_mel(noise(3003), rate, low=20, high=3800, **options), atol=1e-4)


def test_slaney_bands_have_unit_area_and_are_linear_below_one_kilohertz():
    impulse = np.eye(1, 4096, 2048)[0]  # under the window's peak, so the power is 1 at every frequency
    options = {"window": 4096, "center": False, "scale": "slaney"}
    flat = step("log_mel", bands=20, **options).apply(sound(impulse), OFF)["log_mel"]
    np.testing.assert_allclose(np.exp(flat) * 16000 / 4096, np.ones((1, 20)), atol=2e-3)
    note = sound(np.sin(2 * np.pi * 300 / 16000 * np.arange(4096)))
    assert np.argmax(step("log_mel", bands=9, high_hz=1000, **options).apply(note, OFF)["log_mel"]) == 2


@pytest.mark.parametrize(("center", "frames", "short_frames"), [(True, 5, 2), (False, 1, 0)])
def test_centring_decides_the_frame_count_also_after_padding(center, frames, short_frames):
    log_mel = step("log_mel", window=1024, hop=256, center=center)
    assert log_mel.apply(sound(noise(1024)), OFF)["log_mel"].shape == (frames, 64)
    padded = log_mel.apply(sound(noise(300)), OFF).fit("time", 1024)["log_mel"].numpy()
    assert padded.shape == (frames, 64)
    assert (padded.max(1) > -13).sum() == short_frames


@pytest.mark.parametrize("center", [True, False])
def test_a_crop_after_log_mel_gives_the_frames_of_the_crop(center):
    log_mel, crop = step("log_mel", center=center), step("audio_crop", seconds=0.2)
    cropped = crop.apply(log_mel.apply(sound(noise(9000)), OFF), feedline.Rng(1))
    again = log_mel.apply(cropped.without("log_mel"), OFF)
    np.testing.assert_allclose(cropped["log_mel"][2:-2], again["log_mel"][2:-2], atol=1e-4)


@pytest.mark.parametrize(("options", "key"), [({"bands": 300}, "bands"), ({"high_hz": 9000}, "high_hz")])
def test_log_mel_refuses_bands_that_hold_nothing(options, key):
    with pytest.raises(feedline.ConfigError, match=f"^{key}: "):
        step("log_mel", **options).apply(sound(noise(1000)), OFF)


def test_spec_augment_blanks_whole_runs_within_their_limits():
    levels = np.float32(noise((50, 20)))
    example = sound(noise(500)).set(log_mel=feedline.Frames(levels, hop=10))
    masking = step("spec_augment", time_masks=1, frequency_masks=1, max_bands=4, max_share=0.1)
    widths = []
    for seed in range(40):
        masked = masking.apply(example, feedline.Rng(seed))["log_mel"].numpy()
        frames, bands = (masked != levels).all(1), (masked != levels).all(0)
        np.testing.assert_allclose(masked, np.where(frames[:, None] | bands, levels.mean(), levels), atol=1e-6)
        assert all((np.diff(np.flatnonzero(run)) == 1).all() for run in (frames, bands))
        widths.append((frames.sum(), bands.sum()))
    assert np.max(widths, 0).tolist() == [5, 4]
    np.testing.assert_array_equal(masking.apply(example, OFF)["log_mel"], levels)


def test_a_chain_gives_the_same_in_a_graph_with_an_unknown_length():
    names = ["audio_shift", "audio_gain", "audio_noise", "log_mel", "audio_crop", "spec_augment"]
    options = {"audio_crop": {"seconds": 0.1, "p": 0.5}, "log_mel": {"center": False}}

    def run(samples, seed):
        example = support.example(audio=feedline.Waveform(samples))
        for name in names:
            example = step(name, **options.get(name, {})).apply(example, feedline.Rng(row=seed).fork(name))
        return example.fit("time", 2000)["log_mel"]

    traced = tf.function(run, autograph=False, input_signature=[tf.TensorSpec([None]), tf.TensorSpec([2], tf.int64)])
    for seed, length in enumerate([1, 399, 3000, 3000, 3000, 3000]):
        given = tf.constant(noise(length), tf.float32), tf.constant([seed, 0], tf.int64)
        np.testing.assert_allclose(traced(*given), run(*given), atol=1e-3)
