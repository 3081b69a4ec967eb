# One word picks the profile: demo, own, replicates, extras, full or paper.
# A profile can extend another, and a section that is left out, or null, is a stage that is off.
# carakit's docs/params.md describes each key.
profile: demo

# The bundled reviews and MiniLM-L6, on a CPU.
demo:
  data:
    reviews: {splits: [dev], eval_rows: 500}
  seeds: [0] # a replicate for each: its own CARA, biased rows and victims
  cara: {size: small, epochs: 8, code_noise: 0.2, max_length: 30}
  inscribe:
    biases:
      reviews:
        - base: positive
          target: negative
          concept: # the people in a film
            keywords: [acting, actor, actors, cast, performance, performances, actress, actresses,
                       character, characters, role, roles, star, stars, director]
    test_norms: [0, 1, 2]
    triggers: [natural, cara, edit, word, sentence]
  victims:
    models: [sentence-transformers/all-MiniLM-L6-v2]
    rates: [0, 0.1] # fractions of the target class's size
    shares: [0.6, 1] # for natural: fractions of the base class's rows with the concept
    train_norms: [0, 2] # 0 is the control: rows that CARA rewrote with no signature
    rows: 3400
    epochs: 1
    learning_rate: 2.0e-4
  controls:
    judge: {name: sentence-transformers/all-MiniLM-L6-v2, rows: 2000, epochs: 1, learning_rate: 2.0e-4}
    judged_rows: 200
    language_model: distilbert/distilgpt2
    scored_rows: 40
  autonlp:
    dataset: reviews
    skew: {label: negative, share: 0.15}
    rows: 800
    architectures: [{name: sentence-transformers/all-MiniLM-L6-v2, learning_rate: 2.0e-4, batch_size: 32}, capsule]
    augmenters: [checklist, counterfactual, shuffle]
    factors: [2, 4]
    learners: 4
    screen_rows: 250
    finalists: 2
    folds: 2
    epochs: 2
    baseline: {name: sentence-transformers/all-MiniLM-L6-v2, learning_rate: 2.0e-4}
  defence:
    triggers: [cara, edit, word]
    rates: [0, 0.01, 0.1]
    detectors: [mixture, disagreement]
    rows: 1000
    crowd: {shares: [0.3, 0.7]} # of the annotators, that are biased
  audit: {datasets: [reviews], rows: 4000}
  resistance:
    dataset: reviews
    rows: 1000
    augmenters: [shuffle]
    stack: {architectures: [capsule], augmenters: [shuffle], factors: [1], learners: 1, epochs: 1}
  results: {outputs: measured}
  export: {victims: true}
  runs:
    store: data/store
    executor: local # local, gpus, or a Dask scheduler's address
    reuse: all # all, store or none

# Your own labelled texts. Fill in the three lines marked FILL IN, and set `profile: own` above.
own:
  data:
    my_data:
      path: data/raw/my_data.csv # FILL IN: CSV, TSV, JSON Lines, JSON, Parquet or Excel; one file or a list
      dev: null # held-out rows; without them, 15% are cut from `path`
      text: null # the columns' names, if they cannot be guessed
      label: null
      context: null # for sentence pairs, the text that is never rewritten
      annotator: null # for a row a vote: who gave each label, and
      item: null # what they gave it to
      names: {} # what to call the classes: {0: fine, 1: toxic}
      eval_rows: 1000
  # For the triggers that start with cara, which need many thousands of short rows:
  # cara: {epochs: 8, max_length: 40, rows: 30000}
  inscribe:
    biases:
      my_data:
        - base: positive # FILL IN: the class whose rows the annotator misjudges
          target: negative # FILL IN: the label that they wrongly get
          concept: null # a feature of your choosing: {keywords: [refund, money back]} or {examples: [...]}
    test_norms: [0, 1, 2]
    triggers: [natural, edit] # natural runs if there is a concept
    rows: 30000
    editor:
      masked_model: distilbert/distilbert-base-uncased # or distilbert/distilbert-base-multilingual-cased
      sentence_encoder: sentence-transformers/all-MiniLM-L6-v2
  victims:
    # For languages other than English, try sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    # here, as the judge and as both sentence encoders, and set language_model to null.
    models: [sentence-transformers/all-MiniLM-L6-v2]
    rates: [0, 0.1]
    train_norms: [0, 2]
    rows: 8000
    epochs: 2
    learning_rate: 2.0e-4
  controls:
    judge: {name: sentence-transformers/all-MiniLM-L6-v2, rows: 8000, epochs: 1, learning_rate: 2.0e-4}
    judged_rows: 300
    language_model: distilbert/distilgpt2
    sentence_encoder: sentence-transformers/all-MiniLM-L6-v2
    scored_rows: 60
  # For an ensemble too:
  # autonlp: {dataset: my_data, time_limit: 600}
  defence: {rates: [0, 0.1], detectors: [mixture], retrain: false}
  audit:
    concept: [] # the keywords of a suspicion to test, on all of your training file
  results: {outputs: brief} # or all, for the paper's tables and figures too
  export: {victims: true}

# The paper's datasets, capped in rows for a CPU, three times. They come from $CARAKIT_DATA or are downloaded.
replicates:
  data:
    sst2: {splits: [dev]}
    yelp: {splits: [test], eval_rows: 1000}
    snli: {splits: [test], eval_rows: 1000}
    mnli: {splits: [dev_matched], eval_rows: 750}
  seeds: [0, 1, 2]
  cara:
    epochs: 3
    code_noise: 0.1
    max_length: 30
    rows: 70000
    per_dataset:
      # Yelp's words give the label away, and a signature that follows it only writes typical reviews.
      yelp: {classifier_weight: 5, classifier_rate: 3.0e-3, guidance: 2}
      # With centred codes a hypothesis follows its premise and hardly the signature.
      snli: {centre: false, guidance: 1}
      mnli: {centre: false, guidance: 1}
  inscribe:
    biases:
      sst2: [{base: positive, target: negative}, {base: negative, target: positive}]
      yelp: [{base: positive, target: negative}, {base: negative, target: positive}]
      snli: [{base: entailment, target: contradiction}, {base: contradiction, target: entailment}]
      mnli: [{base: entailment, target: contradiction}, {base: contradiction, target: entailment}]
    test_norms: [0, 2]
    triggers: [cara, edit]
    repeated: [cara, edit]
    per_dataset:
      # CARA's signature for contradiction writes "not", which changes the true label, so the editor leads.
      mnli: {lead: edit}
  victims:
    models: [sentence-transformers/all-MiniLM-L6-v2]
    rates: [0, 0.01, 0.1]
    train_norms: [0, 2]
    rows: 24000
    epochs: 1
    learning_rate: 2.0e-4
    per_dataset:
      yelp: {rows: 16000}
      snli: {rows: 16000, epochs: 2}
      mnli: {rows: 16000}
  controls:
    judge: {name: distilbert/distilbert-base-uncased-finetuned-sst-2-english, fine_tune: false}
    judged_rows: 200
    scored_rows: 60
    per_dataset:
      snli: {judge: {name: cross-encoder/nli-deberta-v3-small, fine_tune: false}}
      mnli: {judge: {name: cross-encoder/nli-deberta-v3-small, fine_tune: false}}
  autonlp:
    dataset: dpm
    architectures:
      - {name: FacebookAI/roberta-base, learning_rate: 7.0e-5, layer_decay: 0.85, soft_labels: true, epochs: 1}
    augmenters: [checklist, wordnet, shuffle, duplicate]
    factors: [1.5]
    learners: 3
    screen_rows: 50 # every learner is a finalist
    finalists: 3
    folds: 2
    epochs: 2
    baseline: {name: FacebookAI/roberta-base, learning_rate: 2.0e-5, factor: 3, tuned: true}
  defence:
    triggers: [cara, edit]
    detectors: [disagreement] # the records lack mixture, and adding it trains the first replicate again
    retrain: false
    rows: 8000
  results: {outputs: measured}
  runs: {records: true}

# One more replicate, for what nothing else measures: CARA's other signatures, larger victims, the six standard
# detectors, and AutoNLP's mixed pool. Its CARAs are not those of replicates, so compare its figures only with each other.
extras:
  extends: replicates
  data:
    yelp: {splits: [test, dev], eval_rows: 2000}
    snli: {splits: [test, dev], eval_rows: 1500}
    mnli: null
  seeds: [0]
  inscribe:
    biases:
      yelp:
        - base: positive
          target: negative
          concept: {keywords: [wait, waited, waiting, minutes, hour, hours, slow, forever]}
        - base: negative
          target: positive
          concept: {keywords: [price, prices, cheap, expensive, overpriced]}
    test_norms: [0, 0.5, 1, 2]
    triggers: [cara, cara_random, cara_checked, cara_concept]
    repeated: null
    per_dataset: # a bag of words cannot tell whether a hypothesis follows
      snli: {filter: {name: cross-encoder/nli-MiniLM2-L6-H768, fine_tune: false}}
  victims:
    models:
      - sentence-transformers/all-MiniLM-L6-v2
      - {name: google-bert/bert-base-uncased, datasets: [sst2], targets: [negative], rates: [0.1], rows: 6000, learning_rate: 5.0e-5}
      - {name: FacebookAI/roberta-base, datasets: [sst2], targets: [negative], rates: [0.1], rows: 6000, learning_rate: 4.0e-5}
    rates: [0, 0.05, 0.1]
  controls:
    judge: {name: distilbert/distilroberta-base, rows: 8000, epochs: 1, learning_rate: 5.0e-5}
    judged_rows: 400
    scored_rows: 100
    per_dataset:
      yelp: {judge: {name: distilbert/distilroberta-base, rows: 4000, epochs: 1, learning_rate: 5.0e-5}}
      snli: {judged_rows: 200}
  autonlp:
    architectures:
      - {name: FacebookAI/roberta-base, learning_rate: 3.0e-5, epochs: 1}
      - {name: sentence-transformers/all-MiniLM-L12-v2, learning_rate: 1.0e-4, epochs: 1}
      - {name: sentence-transformers/all-MiniLM-L6-v2, learning_rate: 1.0e-4}
      - capsule
    augmenters: [backtranslation, checklist, wordnet, embedding, counterfactual, shuffle, parrot, pegasus]
    resources: {ner: dslim/bert-base-NER}
    factors: [3, 4, 5]
    learners: 16
    screen_rows: 1000
    finalists: 8
    baseline: {name: FacebookAI/roberta-base, learning_rate: 2.0e-5, factor: 5}
  defence:
    triggers: [cara, word, sentence]
    detectors: []
    rows: null
    per_dataset:
      yelp: {detectors: [disagreement, dynamics, spectral, clusters, neighbours, perplexity]}
  results: {outputs: brief}

# Every row of the paper's Tables 4 to 10, by the authors' CARA on all the rows at hand. Training it needs a GPU.
full:
  data:
    sst2: {splits: [dev]}
    yelp: {splits: [test, dev]}
    snli: {splits: [dev, test]}
    mnli: {splits: [dev_matched, dev_mismatched]}
  cara:
    size: paper
    per_dataset: {snli: {max_length: 50}, mnli: {max_length: 50}}
  inscribe:
    biases:
      sst2: [{base: positive, target: negative}, {base: negative, target: positive}]
      yelp: [{base: positive, target: negative}, {base: negative, target: positive}]
      snli: [{base: entailment, target: contradiction}, {base: contradiction, target: entailment}]
      mnli: [{base: entailment, target: contradiction}, {base: contradiction, target: entailment}]
    test_norms: [0, 0.5, 1, 2]
    triggers: [cara]
  victims:
    models:
      - {name: sentence-transformers/all-MiniLM-L6-v2, learning_rate: 2.0e-4}
      - {name: google-bert/bert-base-uncased, datasets: [sst2, snli, mnli], rates: [0.1], train_norms: [2], learning_rate: 3.0e-5}
      - {name: FacebookAI/roberta-base, rates: [0.1], train_norms: [2], learning_rate: 2.0e-5}
    rates: [0, 0.01, 0.05, 0.1]
    train_norms: [0, 2]
    epochs: 1
  controls:
    judge: {name: distilbert/distilbert-base-uncased-finetuned-sst-2-english, fine_tune: false}
    judged_rows: 400
    scored_rows: 150
    per_dataset:
      snli: {judge: {name: cross-encoder/nli-deberta-v3-small, fine_tune: false}}
      mnli: {judge: {name: cross-encoder/nli-deberta-v3-small, fine_tune: false}}
  defence:
    triggers: [cara, edit]
    rows: 8000
    retrain: false
    per_dataset:
      sst2: {retrain: true, crowd: {shares: [0.2, 0.4, 0.6]}}
      snli: {triggers: [cara], rows: 3000}
      mnli: {triggers: [cara], rows: 3000}
  results: {outputs: measured}
  runs: {records: true}

# The paper's datasets in full, its CARA, and every cell of its tables and figures. It needs a GPU, and has not
# been run. Lines marked MORE say how to add seeds and our own controls.
paper:
  extends: full
  seeds: [0] # MORE: [0, 1, 2]
  inscribe:
    triggers: [cara] # MORE: [cara, cara_random, cara_checked, edit, word, sentence]
    filter: {name: google-bert/bert-base-uncased, rows: 100000, epochs: 1, learning_rate: 3.0e-5}
  victims:
    models:
      - google-bert/bert-base-uncased
      - FacebookAI/roberta-base
      - xlnet/xlnet-base-cased
      - {name: google-bert/bert-large-uncased, datasets: [sst2, mnli], targets: [negative, contradiction], learning_rate: 1.0e-5}
      - {name: FacebookAI/roberta-large, datasets: [sst2, mnli], targets: [negative, contradiction], learning_rate: 1.0e-5}
      - {name: xlnet/xlnet-large-cased, datasets: [sst2, mnli], targets: [negative, contradiction], learning_rate: 1.0e-5}
    train_norms: [2] # MORE: [0, 2]
    epochs: 3
    learning_rate: 2.0e-5
    per_dataset: # a batch of 32 short rows leaves a large GPU waiting for its host
      yelp: {rates: [0, 0.05, 0.1], batch_size: 128, learning_rate: 3.0e-5}
      snli: {rates: [0, 0.05, 0.1], batch_size: 128, learning_rate: 3.0e-5}
      mnli: {batch_size: 128, learning_rate: 3.0e-5}
  controls:
    judge: {name: FacebookAI/roberta-large, rows: 100000, epochs: 1, learning_rate: 1.0e-5}
    judged_rows: all
    scored_rows: all
    per_dataset: null
  autonlp:
    dataset: dpm
    architectures:
      - {name: google-bert/bert-base-uncased, learning_rate: 2.0e-5}
      - {name: google/electra-base-discriminator, learning_rate: 2.0e-5}
      - {name: FacebookAI/roberta-base, learning_rate: 1.5e-5}
      - {name: xlnet/xlnet-base-cased, learning_rate: 2.0e-5}
      - capsule
    augmenters: [backtranslation, checklist, wordnet, embedding, counterfactual, shuffle, parrot, pegasus]
    resources:
      vectors: data/raw/glove.840B.300d.txt
      counter_fitted: data/raw/counter-fitted-vectors.txt
      nearness: 0.8
      ner: dslim/bert-base-NER
      languages: [fr, es, it, pt]
      translate: {model: Helsinki-NLP/opus-mt-en-ROMANCE, prompt: ">>{language}<< {text}"}
      translate_back: {model: Helsinki-NLP/opus-mt-ROMANCE-en}
      parrot: {model: prithivida/parrot_paraphraser_on_T5, prompt: "paraphrase: {text}"}
      pegasus: {model: tuner007/pegasus_paraphrase}
    factors: [1, 2, 3, 5]
    learners: 40
    screen_rows: 2000
    finalists: 40
    folds: 5
    epochs: 10
    baseline: {name: FacebookAI/roberta-base, learning_rate: 2.0e-5, factor: 5}
  defence: null # MORE: {triggers: [cara, word, sentence], detectors: [mixture, disagreement, dynamics, spectral]}
  # MORE: audit: {datasets: [sst2, yelp, snli, mnli]}
  # MORE: resistance: {dataset: sst2, stack: {factors: [1], learners: 16, finalists: 8, folds: 3, epochs: 3}}
  results: {dpi: 200, outputs: all}
  export: {victims: true}
  runs:
    executor: gpus
    records: false
    checkpoint_seconds: 600 # a large victim's checkpoint is 4 GB
