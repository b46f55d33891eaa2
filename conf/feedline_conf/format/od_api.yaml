name: od_api
label_map: null
