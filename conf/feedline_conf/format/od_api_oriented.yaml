name: od_api
label_map: null
load: [oriented_boxes]
