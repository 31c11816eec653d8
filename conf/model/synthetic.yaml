# The paper's simulated next-token distributions. No token's probability exceeds 1 - dominance.
name: synthetic
dominance: 0.3
vocabulary: 1000
