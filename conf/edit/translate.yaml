name: translate
model: google/flan-t5-base  # a T5 model or a chat model: a hub name or a folder
revision: null
language: German
text_language: English
