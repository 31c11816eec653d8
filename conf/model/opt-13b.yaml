name: facebook/opt-13b
revision: null
dtype: auto
kernels: auto
