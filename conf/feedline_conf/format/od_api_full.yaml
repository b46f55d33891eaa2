name: od_api_full
label_map: null
load: [original_image]
