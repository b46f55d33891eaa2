name: deeplab
