# One trained layer and fewer folds. In the same time, that beats training more of a small encoder.
base: medium
frozen_share: 0.92
fine_tune_from: 300
folds: 3
max_length: 128
learning_rate: 2.0e-4
