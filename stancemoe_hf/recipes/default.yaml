encoder: MoritzLaurer/deberta-v3-base-zeroshot-v2.0
target_template: "The author supports {target}."
target_from_labels: true
frozen_share: 0.67
folds: 5
epochs: 3
max_length: 192
keep_end: 0.5
batch_size: 16
learning_rate: 5.0e-5
warmup: 0.1
label_smoothing: 0.1
class_balance: 0.5
