audio_shift:
  seconds: 0.1
audio_gain:
  db: [-6, 6]
audio_noise:
  p: 0.5
  snr_db: [10, 40]
log_mel:
  window: 400
  hop: 160
  bands: 64
  center: true
spec_augment: {}
