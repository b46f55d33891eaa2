normalize: {}
centernet: {}
