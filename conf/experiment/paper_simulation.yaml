# @package _global_
# The paper's simulation: 200 mixtures of one pool of a million pivots, for each scheme and dominance.
defaults:
  - override /model: synthetic

documents: 2500
length: 404  # 400 scored tokens
mixing: pooled
per_document: false
prompts:
  length: 5
estimator:
  adaptive:
    spans: false
figures: [error, cdf]

hydra:
  sweeper:
    params:
      method: gumbel,inverse,greenred
      model.dominance: range(0.1,0.95,0.1)
      epsilon: range(0.001,0.9991,0.00501507537688)
