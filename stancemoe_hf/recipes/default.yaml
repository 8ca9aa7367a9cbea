# An entailment encoder, asked whether the author supports the target. docs/results.md has the trials behind it.
encoder: MoritzLaurer/deberta-v3-large-zeroshot-v2.0
target_template: "The author supports {target}."
opposing_template: "The author opposes {target}."
rival_template: "The author supports {target} or opposes {rival}."
neutral_threshold: -2.5
guess_target: true
fine_tune_from: 300
frozen_share: 0.83
min_trained_layers: 4
folds: 3
epochs: 2
min_steps: 120
max_length: 192
keep_end: 0.5
batch_size: 8
learning_rate: 7.0e-5
warmup: 0.1
label_smoothing: 0.1
class_balance: 0.5
