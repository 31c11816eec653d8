# @package _global_
# Where real text breaks OPT's assumptions. The result is tables/details.md; case=NAME runs one case.
documents: 96
length: 500
negatives: 0
seed: 200
prompts:
  length: 50
figures: [overview]

cases:
  spans:
    epsilon: 1
    edit: splice
    edit_rate: 0.5
    edit.span: 100
  independent:
    epsilon: 0,0.2,0.5,0.8,1
  edits:
    epsilon: 1
    edit: substitute,insert,delete
    edit_rate: 0.03,0.11,0.19
  low_temperature:
    temperature: 0.7
    protocol: held_out,paper
    epsilon: 0.2,0.5,0.8
    documents: 256
    length: 200
  wrong_reference:
    temperature: 0.85
    reference.temperature: [0.7, 1.0]
    epsilon: 0.2,0.5,0.8
    documents: 256
    length: 200
  replay:
    estimator: [opt, adaptive, replay]
    epsilon: 0.2,0.5,0.8
  repetitive:
    estimator: [adaptive]
    reference.documents: 0
    temperature: 0.5
    epsilon: 0
    public_key: range(40)
