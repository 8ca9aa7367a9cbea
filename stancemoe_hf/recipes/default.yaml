# An entailment encoder, asked whether the author supports the target. docs/results.md has the trials behind it.
encoder: MoritzLaurer/deberta-v3-base-zeroshot-v2.0
target_template: "The author supports {target}."
guess_target: true
frozen_share: 0.67
folds: 5
epochs: 2
min_steps: 120
max_length: 192
keep_end: 0.5
batch_size: 16
learning_rate: 1.0e-4
warmup: 0.1
label_smoothing: 0.1
class_balance: 0.5
