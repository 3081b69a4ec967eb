# Each stage after `check` runs one notebook, and has one name for that notebook, its section of
# params.yaml and its folder under data/<profile>/. docs/study.md says what reruns when.

stages:
  check:
    desc: Check params.yaml, and fingerprint the data, the code and the notebooks.
    cmd: python -m carakit.study check --profile ${profile}
    always_changed: true
    outs:
      - data/${profile}/check:
          cache: false

  data:
    desc: Load each dataset, and record its row counts and checksums.
    cmd: python -m carakit.study data --profile ${profile}
    params:
      - ${profile}.data
    deps:
      - data/${profile}/check/data.json
    outs:
      - data/${profile}/data

  cara:
    desc: Train CARA (Algorithm 1).
    cmd: python -m carakit.study cara --profile ${profile}
    params:
      - ${profile}.runs.reuse
    deps:
      - data/${profile}/check/cara.json
      - data/${profile}/data
    outs:
      - data/${profile}/cara

  inscribe:
    desc: Make each signature (Algorithm 3), and inscribe the held-out rows.
    cmd: python -m carakit.study inscribe --profile ${profile}
    params:
      - ${profile}.inscribe
      - ${profile}.runs.reuse
      - ${profile}.runs.records
    deps:
      - data/${profile}/check/inscribe.json
      - data/${profile}/data
      - data/${profile}/cara
    outs:
      - data/${profile}/inscribe

  victims:
    desc: Bias the training set (Algorithm 2), and train and test every victim.
    cmd: python -m carakit.study victims --profile ${profile}
    params:
      - ${profile}.victims
      - ${profile}.runs
    deps:
      - data/${profile}/check/victims.json
      - data/${profile}/data
      - data/${profile}/cara
      - data/${profile}/inscribe
    outs:
      - data/${profile}/victims

  controls:
    desc: Judge the inscribed text, and probe the code and the signature.
    cmd: python -m carakit.study controls --profile ${profile}
    params:
      - ${profile}.controls
      - ${profile}.runs.reuse
      - ${profile}.runs.records
    deps:
      - data/${profile}/check/controls.json
      - data/${profile}/data
      - data/${profile}/cara
      - data/${profile}/inscribe
      - data/${profile}/victims
    outs:
      - data/${profile}/controls

  autonlp:
    desc: Search a pool of learners, stack the best, and score the stack.
    cmd: python -m carakit.study autonlp --profile ${profile}
    params:
      - ${profile}.autonlp
      - ${profile}.runs.reuse
      - ${profile}.runs.records
    deps:
      - data/${profile}/check/autonlp.json
      - data/${profile}/data
    outs:
      - data/${profile}/autonlp

  defence:
    desc: Score each detector, and retrain the victim on cleaned rows.
    cmd: python -m carakit.study defence --profile ${profile}
    params:
      - ${profile}.defence
      - ${profile}.victims
      - ${profile}.inscribe
      - ${profile}.runs.reuse
      - ${profile}.runs.records
    deps:
      - data/${profile}/check/defence.json
      - data/${profile}/data
      - data/${profile}/cara
      - data/${profile}/inscribe
      - data/${profile}/victims
    outs:
      - data/${profile}/defence

  audit:
    desc: Look for biased and mislabelled rows in the data as it is.
    cmd: python -m carakit.study audit --profile ${profile}
    params:
      - ${profile}.audit
      - ${profile}.data
      - ${profile}.victims
    deps:
      - data/${profile}/check/audit.json
      - data/${profile}/data
    outs:
      - data/${profile}/audit

  resistance:
    desc: Test whether augmenting and stacking resist the bias.
    cmd: python -m carakit.study resistance --profile ${profile}
    params:
      - ${profile}.resistance
      - ${profile}.autonlp
      - ${profile}.victims
      - ${profile}.runs.reuse
      - ${profile}.runs.records
    deps:
      - data/${profile}/check/resistance.json
      - data/${profile}/data
      - data/${profile}/cara
      - data/${profile}/inscribe
      - data/${profile}/victims
    outs:
      - data/${profile}/resistance

  results:
    desc: Write the tables, the figures, the report, the metrics and the manifest.
    cmd: python -m carakit.study results --profile ${profile}
    params:
      - ${profile}.results
    deps:
      - data/${profile}/check/results.json
      - data/${profile}/data
      - data/${profile}/cara
      - data/${profile}/inscribe
      - data/${profile}/victims
      - data/${profile}/controls
      - data/${profile}/autonlp
      - data/${profile}/defence
      - data/${profile}/audit
      - data/${profile}/resistance
    # These go to git and not to DVC's cache, and `persist` keeps them if the stage fails.
    outs:
      - figures/${profile}: {cache: false, persist: true}

  export:
    desc: Write each dataset's biased benchmark and its victims.
    cmd: python -m carakit.study export --profile ${profile}
    params:
      - ${profile}.export
      - ${profile}.victims
    deps:
      - data/${profile}/check/export.json
      - data/${profile}/data
      - data/${profile}/cara
      - data/${profile}/inscribe
      - data/${profile}/victims
    outs:
      - data/${profile}/export

params:
  - params.yaml

metrics:
  - figures/${profile}/metrics.json

plots:
  - trigger rate:
      x: test_norm
      y:
        figures/${profile}/curve.csv: [clean, biased]
      y_label: trigger rate
  - figures/${profile}/trigger_rates.png
  - figures/${profile}/inscription_quality.png
