normalize: {}
oriented_centers: {}
