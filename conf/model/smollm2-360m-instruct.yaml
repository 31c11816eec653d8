name: HuggingFaceTB/SmolLM2-360M-Instruct
revision: null
dtype: auto
kernels: auto
