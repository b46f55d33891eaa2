# @package _global_
# Waveforms without labels, padded to the longest, with a random gain.
defaults:
  - override /format: audio
  - override /augment: audio
  - override /padding: fit
  - override /model: next_sample
