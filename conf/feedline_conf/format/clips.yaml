# SequenceExamples with an image file for each frame. For a list of files in a plain Example, set `sequence: false`.
name: example
fields:
  image: {key: image/encoded, kind: image, sequence: true, axis: time}
  classes: {key: clip/label/index, kind: classes}
