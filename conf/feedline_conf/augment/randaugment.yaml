# A crop and a flip, then RandAugment. It suits classification and detection alike.
random_resized_crop: {only: train, scale: [0.35, 1.0]}
resize: {only: eval}
flip: {p: 0.5}
randaugment: {count: 2, magnitude: 9}
