mle:
  penalty: 0.01
