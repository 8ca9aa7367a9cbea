# The default with a small encoder and fewer folds.
base: default
encoder: MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33
folds: 3
max_length: 128
learning_rate: 1.5e-4
