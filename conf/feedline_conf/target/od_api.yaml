one_hot:
  into: groundtruth_classes
od_api: {}
