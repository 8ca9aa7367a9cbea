# A small encoder: a quick download and quick predictions, at clearly lower scores.
base: fast
encoder: MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33
neutral_threshold: -1.5
frozen_share: 0.67
fine_tune_from: 300
learning_rate: 1.5e-4
