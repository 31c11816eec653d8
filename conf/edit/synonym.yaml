name: synonym
model: FacebookAI/roberta-base  # a masked model: a hub name or a folder
revision: null
