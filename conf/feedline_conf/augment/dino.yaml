# DINO's two large crops, of `image_size`, and its eight small ones.
views:
  crops:
    first:
      steps:
        random_resized_crop: {scale: [0.4, 1.0]}
        flip: {p: 0.5}
        jitter: &jitter
          name: sequence
          p: 0.8
          steps:
            brightness: {factor: [0.6, 1.4]}
            contrast: {factor: [0.6, 1.4]}
            saturation: {factor: [0.8, 1.2]}
            hue: {degrees: 36}
        grey: {p: 0.2}
        blur: {}
    second:
      steps:
        random_resized_crop: {scale: [0.4, 1.0]}
        flip: {p: 0.5}
        jitter: *jitter
        grey: {p: 0.2}
        blur: {p: 0.1}
        solarize: {p: 0.2, threshold: [128, 128]}
    small:
      count: 8
      steps:
        random_resized_crop: {scale: [0.05, 0.4], size: [96, 96]}
        flip: {p: 0.5}
        jitter: *jitter
        grey: {p: 0.2}
        blur: {p: 0.5}
