# ImageNet-style records.
name: example
id_key: image/filename
fields:
  image: {key: image/encoded, kind: image}
  classes: {key: image/class/label, kind: classes, label_map: null}
  class_text: {key: image/class/text, kind: text, default: ""}
