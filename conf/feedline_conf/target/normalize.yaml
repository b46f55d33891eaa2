normalize: {}
