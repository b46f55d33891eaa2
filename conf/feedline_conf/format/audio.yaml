name: audio
key: audio
sample_rate: null
label: null
