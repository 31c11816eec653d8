replay:
  temperature: null  # unknown
