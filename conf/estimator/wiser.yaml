wiser:
  alpha: 0.05
  block_size: 65  # null: the root of the length
  least_blocks: 1
  rho: 0.5
