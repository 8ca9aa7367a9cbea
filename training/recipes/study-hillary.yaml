# The budget of the Hillary study, equal for every transformer row: BERT-base's top two layers, 3 folds of 2 epochs.
base: paper
frozen_share: 0.83
folds: 3
epochs: 2
learning_rate: 2.0e-4
head_learning_rate: 5.0e-5
warmup: 0.1
probe_first: true
class_balance: 0.5
