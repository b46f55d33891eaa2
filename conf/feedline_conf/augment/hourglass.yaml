resize:
  optional: true
