# Magenta DDSP's records. Where they have `audio_16k`, `format.frames.audio_16k=16000` adds it.
name: audio
sample_rate: 16000
frames:
  f0_hz: 250
  f0_confidence: 250
  loudness_db: 250
