# A clip's frames as a list of image files under one key. In a SequenceExample, add `sequence: true` to `image`.
name: example
fields:
  image: {key: image/encoded, kind: image, axis: time}
  classes: {key: clip/label/index, kind: classes}
