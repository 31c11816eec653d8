name: synthid
depth: 30
