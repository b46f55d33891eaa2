# The root config. `feedline_defaults` holds the engine's own keys; an experiment chooses the groups.
defaults:
  - feedline_defaults
  - _self_
  - format: null
  - augment: null
  - padding: null
  - target: null
  - sampler: null
  - model: null
  - experiment: detection
