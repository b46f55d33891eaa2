# timm's `rand-m9-mstd0.5-inc1`, with `re_prob=0.25` and `Mixup(0.8, 1.0)`.
random_resized_crop: {only: train, scale: [0.08, 1.0]}
center_crop: {only: eval, fraction: 0.875, rounded: true}
flip: {p: 0.5}
timm_randaugment: {count: 2, magnitude: 9, stddev: 0.5}
erase: {p: 0.25, area: [0.02, 0.3333], ratio: [0.3, 3.3333], value: [124, 116, 104]}  # 0 once it is normalised
one_of:
  steps:
    mixup: {alpha: 0.8}
    cutmix: {alpha: 1.0}
