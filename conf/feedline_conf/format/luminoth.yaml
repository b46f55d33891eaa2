name: luminoth
classes: null
