# @package _global_
# Both continuous schemes on a real model: as it wrote, with tokens replaced, and with other text pasted in.
hydra:
  sweeper:
    params:
      method: gumbel,inverse
      epsilon: 0.1,0.4,0.7,1.0
      edit: none,substitute,half_pasted
      seed: 0,1
