# @package _global_
# The regularised MLE on binary mixtures tends to a limit that is not the truth.
defaults:
  - override /corpus: binary
  - override /estimator: [mle, adaptive]

documents: 1
mixing: pooled
per_document: false
reference:
  documents: 0
figures: [estimate]

hydra:
  sweeper:
    params:
      length: 1000,10000,100000
      corpus.gamma: range(0.1,0.75,0.1)
      epsilon: range(0.05,1,0.05)
