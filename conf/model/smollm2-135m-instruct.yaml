name: HuggingFaceTB/SmolLM2-135M-Instruct
revision: null
dtype: auto
kernels: auto
