# @package _global_
# Both continuous schemes on a real model, with and without an edit.
hydra:
  sweeper:
    params:
      method: gumbel,inverse
      epsilon: 0.1,0.3,0.5,0.7,0.9
      edit: none,substitute
      seed: 0,1
