# Streamed with `datasets`, an optional extra.
source: hub
dataset: ccdv/arxiv-summarization
subset: document
split: train
column: article
length: 50
