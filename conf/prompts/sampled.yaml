# The model writes its own prompts, without a watermark.
source: sampled
length: 24
