wpl:
  threshold: null  # the middle one of the paper's three
  scores: null
