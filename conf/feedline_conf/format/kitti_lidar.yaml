# KITTI for a model that sees only points.
name: kitti
image: false
boxes_2d: false
