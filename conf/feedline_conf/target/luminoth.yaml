luminoth: {}
