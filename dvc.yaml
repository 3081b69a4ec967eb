# Each stage after `check` runs one notebook, and has one name for that notebook, its section of
# params.yaml and its folder under data/<profile>/. docs/study.md says what reruns when.
vars:
  - papermill: papermill --no-progress-bar --log-level ERROR --stdout-file - --stderr-file -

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
    cmd: ${papermill} notebooks/01_data.ipynb figures/${profile}/notebooks/01_data.ipynb -p profile ${profile}
    params:
      - ${profile}.data
    deps:
      - data/${profile}/check/data.json
    outs:
      - data/${profile}/data

  cara:
    desc: Train CARA (Algorithm 1).
    cmd: ${papermill} notebooks/02_cara.ipynb figures/${profile}/notebooks/02_cara.ipynb -p profile ${profile}
    params:
      - ${profile}.cara
      - ${profile}.runs.reuse
    deps:
      - data/${profile}/check/cara.json
      - data/${profile}/data
    outs:
      - data/${profile}/cara

  inscribe:
    desc: Make each signature (Algorithm 3), and inscribe the held-out rows.
    cmd: ${papermill} notebooks/03_inscribe.ipynb figures/${profile}/notebooks/03_inscribe.ipynb -p profile ${profile}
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
    cmd: ${papermill} notebooks/04_victims.ipynb figures/${profile}/notebooks/04_victims.ipynb -p profile ${profile}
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
    cmd: ${papermill} notebooks/05_controls.ipynb figures/${profile}/notebooks/05_controls.ipynb -p profile ${profile}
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
    cmd: ${papermill} notebooks/06_autonlp.ipynb figures/${profile}/notebooks/06_autonlp.ipynb -p profile ${profile}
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
    cmd: ${papermill} notebooks/07_defence.ipynb figures/${profile}/notebooks/07_defence.ipynb -p profile ${profile}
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
    cmd: ${papermill} notebooks/08_audit.ipynb figures/${profile}/notebooks/08_audit.ipynb -p profile ${profile}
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
    cmd: ${papermill} notebooks/09_resistance.ipynb figures/${profile}/notebooks/09_resistance.ipynb -p profile ${profile}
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
    cmd: ${papermill} notebooks/10_results.ipynb figures/${profile}/notebooks/10_results.ipynb -p profile ${profile}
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
    metrics:
      - figures/${profile}/metrics.json: {cache: false, persist: true}
    # These go to git and not to DVC's cache, and `persist` keeps them if the stage fails.
    outs:
      - figures/${profile}/report.html: {cache: false, persist: true}
      - figures/${profile}/headline.md: {cache: false, persist: true}
      - figures/${profile}/controls.md: {cache: false, persist: true}
      - figures/${profile}/manifest.json: {cache: false, persist: true}
      - figures/${profile}/curve.csv: {cache: false, persist: true}
      - figures/${profile}/concept_effect.csv: {cache: false, persist: true}
      - figures/${profile}/latent_controls.csv: {cache: false, persist: true}
      - figures/${profile}/trigger_rates.csv: {cache: false, persist: true}
      - figures/${profile}/trigger_rates.png: {cache: false, persist: true}
      - figures/${profile}/trigger_rates.pdf: {cache: false, persist: true}
      - figures/${profile}/inscription_quality.csv: {cache: false, persist: true}
      - figures/${profile}/inscription_quality.png: {cache: false, persist: true}
      - figures/${profile}/inscription_quality.pdf: {cache: false, persist: true}
      - figures/${profile}/autonlp_scores.csv: {cache: false, persist: true}
      - figures/${profile}/autonlp_thresholds.csv: {cache: false, persist: true}
      - figures/${profile}/autonlp_learners.csv: {cache: false, persist: true}
      - figures/${profile}/autonlp_augmenters.csv: {cache: false, persist: true}
      - figures/${profile}/autonlp_parts.md: {cache: false, persist: true}
      - figures/${profile}/autonlp_precision_recall.png: {cache: false, persist: true}
      - figures/${profile}/autonlp_precision_recall.pdf: {cache: false, persist: true}
      - figures/${profile}/autonlp_table_1.csv: {cache: false, persist: true}
      - figures/${profile}/autonlp_table_1.md: {cache: false, persist: true}
      - figures/${profile}/autonlp_table_1.tex: {cache: false, persist: true}
      - figures/${profile}/autonlp_table_2.csv: {cache: false, persist: true}
      - figures/${profile}/autonlp_table_2.md: {cache: false, persist: true}
      - figures/${profile}/autonlp_table_2.tex: {cache: false, persist: true}
      - figures/${profile}/autonlp_table_3.csv: {cache: false, persist: true}
      - figures/${profile}/autonlp_table_3.md: {cache: false, persist: true}
      - figures/${profile}/autonlp_table_3.tex: {cache: false, persist: true}
      - figures/${profile}/defences.csv: {cache: false, persist: true}
      - figures/${profile}/defences.md: {cache: false, persist: true}
      - figures/${profile}/defences.png: {cache: false, persist: true}
      - figures/${profile}/defences.pdf: {cache: false, persist: true}
      - figures/${profile}/resistance.csv: {cache: false, persist: true}
      - figures/${profile}/resistance.md: {cache: false, persist: true}
      - figures/${profile}/resistance.png: {cache: false, persist: true}
      - figures/${profile}/resistance.pdf: {cache: false, persist: true}
      - figures/${profile}/suspect_rows.csv: {cache: false, persist: true}
      - figures/${profile}/table_01.csv: {cache: false, persist: true}
      - figures/${profile}/table_01.md: {cache: false, persist: true}
      - figures/${profile}/table_01.tex: {cache: false, persist: true}
      - figures/${profile}/table_02.csv: {cache: false, persist: true}
      - figures/${profile}/table_02.md: {cache: false, persist: true}
      - figures/${profile}/table_02.tex: {cache: false, persist: true}
      - figures/${profile}/table_03.csv: {cache: false, persist: true}
      - figures/${profile}/table_03.md: {cache: false, persist: true}
      - figures/${profile}/table_03.tex: {cache: false, persist: true}
      - figures/${profile}/table_04.csv: {cache: false, persist: true}
      - figures/${profile}/table_04.md: {cache: false, persist: true}
      - figures/${profile}/table_04.tex: {cache: false, persist: true}
      - figures/${profile}/table_05.csv: {cache: false, persist: true}
      - figures/${profile}/table_05.md: {cache: false, persist: true}
      - figures/${profile}/table_05.tex: {cache: false, persist: true}
      - figures/${profile}/table_06.csv: {cache: false, persist: true}
      - figures/${profile}/table_06.md: {cache: false, persist: true}
      - figures/${profile}/table_06.tex: {cache: false, persist: true}
      - figures/${profile}/table_07.csv: {cache: false, persist: true}
      - figures/${profile}/table_07.md: {cache: false, persist: true}
      - figures/${profile}/table_07.tex: {cache: false, persist: true}
      - figures/${profile}/table_08.csv: {cache: false, persist: true}
      - figures/${profile}/table_08.md: {cache: false, persist: true}
      - figures/${profile}/table_08.tex: {cache: false, persist: true}
      - figures/${profile}/table_09.csv: {cache: false, persist: true}
      - figures/${profile}/table_09.md: {cache: false, persist: true}
      - figures/${profile}/table_09.tex: {cache: false, persist: true}
      - figures/${profile}/table_10.csv: {cache: false, persist: true}
      - figures/${profile}/table_10.md: {cache: false, persist: true}
      - figures/${profile}/table_10.tex: {cache: false, persist: true}
      - figures/${profile}/table_11.csv: {cache: false, persist: true}
      - figures/${profile}/table_11.md: {cache: false, persist: true}
      - figures/${profile}/table_11.tex: {cache: false, persist: true}
      - figures/${profile}/table_12.csv: {cache: false, persist: true}
      - figures/${profile}/table_12.md: {cache: false, persist: true}
      - figures/${profile}/table_12.tex: {cache: false, persist: true}
      - figures/${profile}/table_13.csv: {cache: false, persist: true}
      - figures/${profile}/table_13.md: {cache: false, persist: true}
      - figures/${profile}/table_13.tex: {cache: false, persist: true}
      - figures/${profile}/figure_01.png: {cache: false, persist: true}
      - figures/${profile}/figure_01.pdf: {cache: false, persist: true}
      - figures/${profile}/figure_02.png: {cache: false, persist: true}
      - figures/${profile}/figure_02.pdf: {cache: false, persist: true}
      - figures/${profile}/figure_03.png: {cache: false, persist: true}
      - figures/${profile}/figure_03.pdf: {cache: false, persist: true}
      - figures/${profile}/figure_04.png: {cache: false, persist: true}
      - figures/${profile}/figure_04.pdf: {cache: false, persist: true}
      - figures/${profile}/figure_05.png: {cache: false, persist: true}
      - figures/${profile}/figure_05.pdf: {cache: false, persist: true}
      - figures/${profile}/figure_06.png: {cache: false, persist: true}
      - figures/${profile}/figure_06.pdf: {cache: false, persist: true}
      - figures/${profile}/figure_07.png: {cache: false, persist: true}
      - figures/${profile}/figure_07.pdf: {cache: false, persist: true}
      - figures/${profile}/figure_08.png: {cache: false, persist: true}
      - figures/${profile}/figure_08.pdf: {cache: false, persist: true}
      - figures/${profile}/figure_09.png: {cache: false, persist: true}
      - figures/${profile}/figure_09.pdf: {cache: false, persist: true}
      - figures/${profile}/figure_10.png: {cache: false, persist: true}
      - figures/${profile}/figure_10.pdf: {cache: false, persist: true}
      - figures/${profile}/figure_11.png: {cache: false, persist: true}
      - figures/${profile}/figure_11.pdf: {cache: false, persist: true}

  export:
    desc: Write each dataset's biased benchmark and its victims.
    cmd: ${papermill} notebooks/11_export.ipynb figures/${profile}/notebooks/11_export.ipynb -p profile ${profile}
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

plots:
  - trigger rate:
      x: test_norm
      y:
        figures/${profile}/curve.csv: [clean, biased]
      y_label: trigger rate
  - figures/${profile}/trigger_rates.png
  - figures/${profile}/inscription_quality.png
