# @package _global_
# One class for each sound, from log-mel spectrograms with SpecAugment.
defaults:
  - override /format: audio
  - override /augment: audio_classification
  - override /padding: fit
  - override /model: classifier

format:
  label: label
model:
  feature: log_mel
