# @package _global_
# The paper's mixtures on language models, under its protocol and under ours.
defaults:
  - override /estimator: [wpl, ini, ind, opt, adaptive]

documents: 500
length: 500
negatives: 0
figures: [error, estimate, documents]

hydra:
  sweeper:
    params:
      protocol: paper,held_out
      model: opt-1.3b,opt-13b,llama-3.1-8b
      prompts: c4,arxiv
      method: gumbel,inverse
      temperature: 0.7,1.0
      epsilon: range(0.1,1.05,0.1)
