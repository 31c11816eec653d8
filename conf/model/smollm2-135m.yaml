name: HuggingFaceTB/SmolLM2-135M
revision: null
dtype: auto
kernels: auto
