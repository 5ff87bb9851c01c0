# `plan` turns params.yaml into one file for each stage, with that stage's settings and a fingerprint of
# its code. Every other stage depends on its own file and on data, so an edit re-runs only what it affects.
stages:
  plan:
    cmd: "python -m once_stages plan  # not found? Activate the virtual environment that has once"
    always_changed: true  # the code, the raw files and the models may all lie outside the workspace
    params:
    - params.yaml:
    outs:
    - data/plan
    meta:
      layout: 2  # the version of the files that `once init` laid out; `once upgrade` raises it
  ingest:
    cmd: python -m once_stages ingest
    deps:
    - data/plan/ingest.json
    outs:
    - data/ingest
  summarize:
    cmd: python -m once_stages summarize
    deps:
    - data/plan/summarize.json
    - data/ingest/items.parquet
    outs:
    - data/summarize
  profile:
    cmd: python -m once_stages profile
    deps:
    - data/plan/profile.json
    - data/ingest/items.parquet
    - data/ingest/users.parquet
    outs:
    - data/profile
  generate:
    cmd: python -m once_stages generate
    deps:
    - data/plan/generate.json
    - data/ingest/items.parquet
    - data/ingest/users.parquet
    outs:
    - data/generate
  chain:
    cmd: python -m once_stages chain
    deps:
    - data/plan/chain.json
    - data/ingest/items.parquet
    - data/ingest/users.parquet
    - data/profile/interests.parquet
    outs:
    - data/chain
  replies:
    cmd: python -m once_stages replies
    deps:
    - data/plan/replies.json
    - data/summarize
    - data/profile
    - data/generate
    - data/chain
    outs:
    - data/replies:
        persist: true
  tokenize:
    cmd: python -m once_stages tokenize
    deps:
    - data/plan/tokenize.json
    - data/ingest/items.parquet
    - data/summarize/summaries.parquet
    outs:
    - data/tokenize
  tokenize_synthetic:
    cmd: python -m once_stages tokenize_synthetic
    deps:
    - data/plan/tokenize_synthetic.json
    - data/tokenize/tokenizer.json
    - data/profile/profiles.parquet
    - data/generate/items.parquet
    - data/chain/items.parquet
    outs:
    - data/tokenize_synthetic
  cache:
    cmd: python -m once_stages cache
    deps:
    - data/plan/cache.json
    - data/tokenize/tokens.parquet
    outs:
    - data/cache
  cache_synthetic:
    cmd: python -m once_stages cache_synthetic
    deps:
    - data/plan/cache_synthetic.json
    - data/tokenize_synthetic/tokens.parquet
    outs:
    - data/cache_synthetic
  train:
    cmd: python -m once_stages train
    deps:
    - data/plan/train.json
    - data/ingest
    - data/profile/profiles.parquet
    - data/tokenize
    - data/tokenize_synthetic
    - data/cache
    - data/cache_synthetic
    outs:
    - data/train
    - data/curves
  baselines:
    cmd: python -m once_stages baselines
    deps:
    - data/plan/baselines.json
    - data/ingest
    - data/tokenize/tokens.parquet
    - data/cache
    outs:
    - data/baselines
  evaluate:
    cmd: python -m once_stages evaluate
    deps:
    - data/plan/evaluate.json
    - data/ingest
    - data/profile/profiles.parquet
    - data/tokenize_synthetic/items.parquet
    - data/train
    - data/baselines
    outs:
    - data/evaluate
    metrics:
    - headline.json:
        cache: false
    plots:
    - metrics.json:  # every figure, which is too many for `dvc metrics show`
        cache: false
        template: bar_horizontal
        x: value
        y: recommender
        title: "Test: AUC on impressions, or top-k nDCG@10 on a log"
  report:
    cmd: python -m once_stages report
    deps:
    - data/plan/report.json
    - data/ingest
    - data/summarize
    - data/profile
    - data/generate
    - data/chain
    - data/tokenize
    - data/tokenize_synthetic
    - data/train
    - data/baselines
    - data/evaluate
    - metrics.json
    outs:
    - data/report
plots:
- data/curves/plots/metrics:  # DVCLive adds to each curve as an epoch ends
    x: step
    x_label: epoch
