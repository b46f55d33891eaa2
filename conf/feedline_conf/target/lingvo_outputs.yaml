lingvo_outputs: {}
