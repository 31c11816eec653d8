name: splice
span: 100
sentences: false  # true: whole sentences take the place of whole sentences
path: null  # human text to paste, in a file like prompts.path; null: unwatermarked text from the model
column: text
