# The budget of the Reddit study, equal for every transformer row: MiniLM-L6's top layer, 2 folds of 2 epochs.
base: paper
encoder: sentence-transformers/all-MiniLM-L6-v2
frozen_share: 0.83
folds: 2
epochs: 2
learning_rate: 3.0e-4
head_learning_rate: 1.0e-4
warmup: 0.1
probe_first: true
class_balance: 0.5
