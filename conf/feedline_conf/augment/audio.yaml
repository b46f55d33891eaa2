audio_gain:
  db: [-6, 0]
