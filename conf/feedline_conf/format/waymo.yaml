name: waymo
cameras: [FRONT]
