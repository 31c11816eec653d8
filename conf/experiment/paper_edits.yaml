# @package _global_
# The paper's 15, 25, ..., 115 random edits per 500 tokens, under its protocol and under ours.
defaults:
  - override /estimator: [wpl, ini, ind, opt, adaptive]

documents: 500
length: 500
negatives: 0
figures: [error, estimate, documents]
x_axis: truth
epsilon: 1.0

hydra:
  sweeper:
    params:
      protocol: paper,held_out
      model: opt-1.3b,opt-13b,llama-3.1-8b
      prompts: c4,arxiv
      method: gumbel,inverse
      edit: substitute,insert,delete
      edit_rate: range(0.03,0.24,0.02)
