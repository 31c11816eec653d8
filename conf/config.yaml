defaults:
  - _self_
  - method: gumbel
  - model: distilgpt2
  - prompts: sampled
  - corpus: generated
  - edit: none
  - estimator: [ini, ind, opt, adaptive]
  - cluster: default
  - experiment: quickstart

# Every setting down to `reference` can be swept. docs/sweeps.md explains them all.
temperature: 1.0
top_k: 0
top_p: 1.0
epsilon: 0.5
edit_rate: 0.05
documents: 32
length: 128
seed: 0
context_width: 4
keying: vllm        # paper: for scoring the authors' published text
public_key: null    # null: 42, unless key_file or WMPROP_KEY holds a secret. It is recorded like any setting
mixing: sampled     # pooled: mix the pivots of one watermarked corpus with uniform ones
protocol: held_out  # paper: every position scored, the reference pooled from the data, tuned on the truth
per_document: true
scoring: auto       # text: decoded and read again, as by `wmprop estimate`; auto: text for chat and edits of text
negatives: 100      # the least unwatermarked scores against which detection is judged; 0: none
judge: null         # a model under which perplexity is measured, named like reference.model
reference:
  documents: null   # null: as the corpus; 0: no reference
  temperature: null # a list makes a family
  model: null       # the name of a model config, a hub name or a folder; or a list

case: null          # which of an experiment's cases to run; null: all
cases: {}
key_file: null
cache_dir: wmprop-cache
export_references: null
dry_run: false
tracking:
  uri: null         # null: MLFLOW_TRACKING_URI, else mlflow.db in the working directory
  experiment: wmprop
  artifacts: null   # a folder or s3://... for a new experiment's files; a PostgreSQL uri needs it
figures: [overview, estimate, error, documents, passages, detection, roc, quality]  # one without data is skipped
x_axis: null        # null: the truth if epsilon is swept, else the numeric axis with most values

hydra:
  help:
    app_name: wmprop-sweep
    header: |-
      Sweeps estimators of the watermarked share over a grid, and records it in MLflow.

        -m                                          the quickstart grid
        -m method=gumbel epsilon=0.2,0.8 seed=0,1   the same, with these axes replaced
        -m experiment=none epsilon=0.2,0.8          a grid of your axes alone
        -m experiment=paper_mixture dry_run=true    the plan of an experiment
        --config-dir FOLDER                         adds your own configs, and your own code by _target_
        --config-path FOLDER                        runs a recorded sweep again, from the folder of its config.yaml
        plot RUN... [--x AXIS]                      redraws or overlays finished sweeps
        export RUN -o FOLDER                        writes a sweep's texts, truth and references
        cache [--help]                              lists or prunes the cache
