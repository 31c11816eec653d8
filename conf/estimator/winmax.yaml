winmax:
  alpha: 0.05
