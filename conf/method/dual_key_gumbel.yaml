name: dual_key_gumbel
alpha: 0.1
