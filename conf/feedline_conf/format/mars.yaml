name: mars
skeleton: mars
