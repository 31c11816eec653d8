# With prompts=chat it answers without thinking first.
name: Qwen/Qwen3-8B
revision: null
dtype: auto
kernels: auto
