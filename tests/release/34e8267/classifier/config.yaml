data:
  files: pets
  mix: {}
  split: auto
  validation_fraction: 0.1
  image_dir: null
  repair_boxes: false
  read: auto
  stream_buffer_mb: 256
  demo_records: 128
  source: null
  local_copy_gb: 100
  checksums_gb: 20
mode: train
batch_size: 2
seed: 0
image_size:
- 32
- 32
format:
  name: example
  id_key: image/filename
  fields:
    image:
      key: image/encoded
      kind: image
    classes:
      key: image/class/label
      kind: classes
      label_map: null
    class_text:
      key: image/class/text
      kind: text
      default: ''
augment:
  random_resized_crop:
    only: train
    scale:
    - 0.08
    - 1.0
  center_crop:
    only: eval
    fraction: 0.875
  flip:
    p: 0.5
padding: null
target:
  normalize: {}
omit: []
keep_strings: false
keep_transform: false
finish: host
dtype: float32
renderer: auto
pixels:
  fill:
  - 0
  - 0
  - 0
  antialias: true
  sampling: half_pixel
  accurate_jpeg: true
  exif: error
  check_size: true
  cache_gb: 0
  background: null
  filter: fast
  cache: memory
on_bad_record: error
limits:
  bad_records: 100
  record_bytes: 536870912
  pixels: 120000000
  instances: 100000
  records: 250000000
shard:
  index: 0
  count: 1
threads: null
prefetch:
  device: auto
  batches: 2
service:
  address: null
  job_name: null
model:
  name: pinned_classifier
train:
  learning_rate: 0.1
  metrics:
    accuracy: {}
  monitor: val_loss
  monitor_mode: max
  epochs: 3
