normalize: {}
coordinates: {}
