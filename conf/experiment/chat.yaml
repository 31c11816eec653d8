# @package _global_
# A chat model's answers, whole and half replaced by unwatermarked ones, read as text and with no reference.
defaults:
  - override /model: smollm2-135m-instruct
  - override /prompts: chat
  - override /estimator: [adaptive, wpl, winmax, wiser]

epsilon: 1
edit_rate: 0.5
documents: 32
length: 200
negatives: 500
reference:
  documents: 0

hydra:
  sweeper:
    params:
      method: gumbel,synthid,greenred
      temperature: 0.7,1.0
      prompts.task: essay,question,code
      edit: none,splice
      edit.sentences: true
