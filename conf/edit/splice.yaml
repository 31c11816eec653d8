name: splice
span: 100
path: null  # human text to paste, in a file like prompts.path; null: unwatermarked text from the model
column: text
