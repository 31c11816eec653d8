name: openai-community/gpt2
revision: null
dtype: auto
kernels: auto
