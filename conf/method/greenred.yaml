name: greenred
gamma: 0.5
delta: 2.0
