# A .npz file of tokens or pivots: see docs/formats.md.
source: file
path: ???
array: null        # null: "tokens", else "pivots"
watermarked: null  # the truth; null: the array of this name, if there is one; all: every token
reference: null    # null: the array of this name if there is one, else half of the documents are held out
vocabulary: null   # for random edits; null: the file's own, else the largest id + 1
