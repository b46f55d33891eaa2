per_instance:
  others: ${oc.select:target.heatmaps.background,false}
flip:
  p: 0.5
jitter_boxes:  # off, as in MARS's template
  p: 0
  amount: 0
  pixels: 4
  direction: outward
crop_instance:
  mode: loose
  pad: 0.65
  pad_range: [0.1, 0.65]
  whole_pixels: true
rotate:
  p: 0.5
  degrees: 180
brightness:
  p: 0.5
contrast:
  p: 0.5
saturation:
  p: 0.3
hue:
  p: 0.3
gamma:
  p: 0.3
blur:
  p: 0.1
noise:
  p: 0.1
jpeg_quality:
  p: 0.1
