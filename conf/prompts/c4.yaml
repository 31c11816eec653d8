# Streamed with `datasets`, an optional extra.
source: hub
dataset: allenai/c4
subset: realnewslike
split: train
column: text
length: 50
