# The student of `stancemoe compact`. Its encoder, length and word lists come from its teacher.
base: paper
frozen_share: 0.33
epochs: 3
batch_size: 16
learning_rate: 1.5e-4
warmup: 0.1
label_smoothing: 0.0
