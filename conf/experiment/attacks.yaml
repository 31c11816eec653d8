# @package _global_
# Every edit on a chat model's watermarked essays: what is left of the watermark, and what the edit costs in quality.
defaults:
  - override /model: smollm2-135m-instruct
  - override /prompts: chat
  - override /estimator: [opt, adaptive, wpl, winmax, wiser]

prompts:
  task: essay
temperature: 0.7
epsilon: 1
documents: 16
length: 200
scoring: text
negatives: 500
judge: gpt2

cases:
  words:
    edit: none,substitute,insert,delete,typo,synonym
    edit_rate: 0.05,0.1,0.25
  sentences:
    edit: none,splice,paraphrase,translate
    edit.sentences: true
    edit_rate: 0.25,0.5,1
