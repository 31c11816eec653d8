name: inverse
