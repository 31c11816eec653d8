name: meta-llama/Llama-3.1-8B
revision: null
dtype: auto
kernels: auto
