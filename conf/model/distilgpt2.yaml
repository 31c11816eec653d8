name: distilbert/distilgpt2
revision: null
dtype: auto
kernels: auto
