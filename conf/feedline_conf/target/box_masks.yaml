normalize: {}
box_masks: {}
