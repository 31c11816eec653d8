# The model answers in its own chat template. An answer ends where the model ends it, or at `length`.
source: chat
task: all     # of the built-in instructions: essay, question, code or all
path: null    # or your own: JSON with `messages`, any file with a text column, or an instruction on each line
column: text
