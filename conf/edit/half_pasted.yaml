# @package _global_
# `splice` over half of each document.
defaults:
  - splice@edit
  - _self_

edit:
  span: 64
edit_rate: 0.5
