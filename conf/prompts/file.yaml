# JSON Lines or CSV with a text column, or a text file with a prompt on each line.
source: file
path: ???
column: text
length: 50  # tokens, from the end of each text
