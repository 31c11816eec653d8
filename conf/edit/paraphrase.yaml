name: paraphrase
model: HuggingFaceTB/SmolLM2-360M-Instruct  # a chat model or a T5 model: a hub name or a folder
revision: null
instruction: "Rewrite this sentence with different words, but the same meaning:"
