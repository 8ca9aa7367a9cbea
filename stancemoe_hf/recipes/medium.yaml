# The default on an encoder of less than half the size, for less memory and quicker predictions.
base: default
encoder: MoritzLaurer/deberta-v3-base-zeroshot-v2.0
neutral_threshold: -3
folds: 5
batch_size: 16
learning_rate: 1.0e-4
