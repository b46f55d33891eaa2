normalize: {}
anchors: {}
