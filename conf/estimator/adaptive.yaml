adaptive:
  spans: true
