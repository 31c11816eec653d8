# Streamed with `datasets`, an optional extra.
source: hub
dataset: ???
subset: null
split: train
column: text
length: 50
