ini:
  delta: 0.1
