# Green with probability mu where watermarked, and gamma elsewhere.
source: binary
gamma: 0.5
mu: 0.9
