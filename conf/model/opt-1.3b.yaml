name: facebook/opt-1.3b
revision: null
dtype: auto
kernels: auto
