ind:
  delta: 0.1
